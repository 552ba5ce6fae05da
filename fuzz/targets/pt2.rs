#![no_main]

arenite_fuzz::target!(pt2);
