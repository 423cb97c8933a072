/// Whether `glob` matches the whole of `text`.
///
/// `*` stands for any run of characters, slashes included, and `?` for one. A backslash makes the
/// next character literal. Time is at worst the product of the two lengths.
pub(crate) fn glob_matches(mut glob: &[u8], mut text: &[u8]) -> bool {
    // Only the latest `*` is ever retried: it can absorb whatever an earlier one could.
    let mut after_star = None;
    loop {
        (glob, text) = match (glob, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', glob @ ..], _) => {
                after_star = Some((glob, text));
                (glob, text)
            }
            ([b'?', glob @ ..], [_, ..]) => (glob, skip_character(text)),
            ([b'\\', wanted, glob @ ..], [byte, text @ ..]) if wanted == byte => (glob, text),
            ([b'\\'], [b'\\']) => return true,
            ([wanted, glob @ ..], [byte, text @ ..]) if wanted == byte && *wanted != b'\\' => {
                (glob, text)
            }
            _ => match &mut after_star {
                Some((glob, text)) if !text.is_empty() => {
                    *text = skip_character(text);
                    (*glob, *text)
                }
                _ => return false,
            },
        };
    }
}

/// Skips one UTF-8 character, or one byte where the text is not UTF-8.
fn skip_character(text: &[u8]) -> &[u8] {
    let width = text[0].leading_ones() as usize;
    let is_character = width > 1 && text.get(..width).is_some_and(|c| str::from_utf8(c).is_ok());
    &text[if is_character { width } else { 1 }..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(glob: &[char], text: &[char]) -> bool {
        match glob {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|skip| by_definition(rest, &text[skip..])),
            ['?', rest @ ..] => !text.is_empty() && by_definition(rest, &text[1..]),
            ['\\', wanted, rest @ ..] | [wanted, rest @ ..] => {
                text.first() == Some(wanted) && by_definition(rest, &text[1..])
            }
        }
    }

    #[test]
    fn stars_cross_slashes_and_backslashes_escape() {
        assert!(glob_matches(b"*/calendar/*", b"http://a.example/x/calendar/2031/01"));
        assert!(!glob_matches(b"*/calendar", b"http://a.example/calendar/2031"));
        assert!(glob_matches(br"*\?page=*", b"http://a.example/?page=2"));
        assert!(!glob_matches(br"*\?page=*", b"http://a.example/xpage=2"));
        assert!(glob_matches(b"caf?s", b"caf\xe9s"));
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!glob_matches(("*a".repeat(100) + "b").as_bytes(), &[b'a'; 10_000]));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn matching_follows_the_definition(glob in r"[a€*?\\]{0,6}", text in r"[a€*\\]{0,5}") {
            let chars = |text: &str| text.chars().collect::<Vec<_>>();
            let expected = by_definition(&chars(&glob), &chars(&text));
            prop_assert_eq!(glob_matches(glob.as_bytes(), text.as_bytes()), expected);
        }
    }
}
