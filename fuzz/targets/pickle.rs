#![no_main]

arenite_fuzz::target!(pickle);
