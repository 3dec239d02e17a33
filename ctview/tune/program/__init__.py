"""`tune --run`: makes a program faster by trying environment variables and compiler flags."""
