from podberth_scheduler.cli import main

main()
