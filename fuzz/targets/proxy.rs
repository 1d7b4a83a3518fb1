#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| fsgate::fuzzing::proxy::check(input));
