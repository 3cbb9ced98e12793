"""Point-based bounds on the value of each belief, in the manner of HSVI."""
