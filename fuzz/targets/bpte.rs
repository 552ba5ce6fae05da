#![no_main]

arenite_fuzz::target!(bpte);
