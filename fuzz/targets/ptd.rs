#![no_main]

arenite_fuzz::target!(ptd);
