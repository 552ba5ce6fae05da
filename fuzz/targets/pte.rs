#![no_main]

arenite_fuzz::target!(pte);
