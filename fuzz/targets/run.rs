#![no_main]

arenite_fuzz::target!(run);
