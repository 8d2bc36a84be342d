"""What every controller needs: writes, leader election, Events, Jobs and a loop to run in."""
