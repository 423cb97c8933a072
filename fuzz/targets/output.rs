#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| seenlog_fuzz::output::check(data));
