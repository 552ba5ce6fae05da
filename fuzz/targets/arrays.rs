#![no_main]

arenite_fuzz::target!(arrays);
