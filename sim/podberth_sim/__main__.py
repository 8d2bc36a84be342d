from podberth_sim.launcher import main

if __name__ == "__main__":
    main()
