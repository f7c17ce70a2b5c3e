//! What a message says was the case, in words that complete "when". A `{}` stands for each of its values.

use super::{capitalised, is};

/// A longer clause makes no name.
const MAX_WORDS: usize = 9;
const FLAWS: &str = "Invalid Unknown Unsupported Illegal Missing Duplicate Unrecognized Unexpected Malformed Empty Null \
    Blank Negative Wrong Incorrect Insufficient Unterminated Expired";
/// A clause with one of these after its subject states a fact.
const FACTS: &str = "Is Are Isnt Has Have Was Were Does Do Doesnt Did Exists Existed Exceeds Contains Already Not Too \
    Failed Expired Closed Missing Found";
const LINKS: &str = "By Of For In At To With From As On Into Due Named But Because While When Since";
const ANSWERS: &str = "Is Are Be Was Got And Or Than";
const IRREGULAR: [(&str, &str); 11] = [
    ("Find", "Found"),
    ("Read", "Read"),
    ("Write", "Written"),
    ("Get", "Retrieved"),
    ("Set", "Set"),
    ("Build", "Built"),
    ("Send", "Sent"),
    ("Make", "Made"),
    ("Run", "Run"),
    ("Map", "Mapped"),
    ("Stop", "Stopped"),
];

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own == word)
}

/// From a clause that states a fact, a broken rule or a flaw.
pub(super) fn state(message: &str) -> Option<String> {
    let clauses = clauses(message);
    let clauses = Vec::from_iter(clauses.iter().map(|words| Vec::from_iter(words.iter().map(String::as_str))));
    let is_one_word = !message.is_empty() && message.chars().all(|letter| letter.is_ascii_alphabetic());
    let alone = || Some(capitalised(message)).filter(|word| is_one_word && word.ends_with("ed"));
    let stated = clauses.iter().find_map(|words| broken_rule(words).or_else(|| fact(words)));
    stated.or_else(|| clauses.iter().find_map(|words| flaw(words))).or_else(alone)
}

/// From a clause such as "cannot parse the date", which says what failed and not why.
pub(super) fn inability(message: &str) -> Option<String> {
    clauses(message).iter().find_map(|words| {
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let (["Cannot" | "Cant" | "Couldnt", verb, rest @ ..]
        | ["Could" | "Can", "Not", verb, rest @ ..]
        | ["Unable" | "Failed", "To", verb, rest @ ..]) = &words[..]
        else {
            return None;
        };
        let participle = match IRREGULAR.iter().find(|(own, _)| own == verb) {
            Some((_, participle)) => participle.to_string(),
            None if verb.ends_with("fy") || verb.ends_with("py") => format!("{}ied", &verb[..verb.len() - 1]),
            None => format!("{}ed", verb.trim_end_matches('e')),
        };
        Some(format!("{}CannotBe{participle}", noun(rest).filter(|_| !["Be", "Have"].contains(verb))?))
    })
}

/// The words before the first preposition.
fn noun(words: &[&str]) -> Option<String> {
    if let ["Value", "For" | "Of", rest @ ..] = words {
        return noun(rest);
    }
    let noun: Vec<_> = words.iter().copied().take_while(|word| !is_in(LINKS, word)).collect();
    (1..=4).contains(&noun.len()).then(|| noun.concat())
}

fn broken_rule(words: &[&str]) -> Option<String> {
    let at = words.iter().position(|word| is_in("Must Should Cannot Cant Can May Is Are", word))?;
    let subject = noun(&words[..at]).filter(|own| own != "You" && words.len() <= MAX_WORDS)?;
    Some(match &words[at..] {
        ["Is" | "Are", "Required" | "Mandatory", ..] => is(&subject) + "Missing",
        ["Is" | "Are", ..] => return None,
        ["Cannot" | "Cant", "Be", rest @ ..] | [_, "Not", "Be", rest @ ..] => match rest {
            [done, ..] if done.ends_with("ed") || IRREGULAR.iter().any(|(_, own)| own == done) => {
                format!("{subject}CannotBe{done}")
            }
            [] => return None,
            _ => is(&subject) + &rest.concat(),
        },
        ["Cannot" | "Cant", "Have", rest @ ..] | [_, "Not", "Have", rest @ ..] => {
            format!("{subject}Has{}", noun(rest)?)
        }
        ["Cannot" | "Cant", verb, rest @ ..] | [_, "Not", verb, rest @ ..] => {
            format!("{subject}{verb}s{}", noun(rest)?)
        }
        ["Must" | "Should", "Be", "Greater", "Than", "0" | "Zero"] => is(&subject) + "NotPositive",
        ["Must" | "Should", "Be", rest @ ..] if !rest.is_empty() => format!("{}Not{}", is(&subject), rest.concat()),
        ["Must" | "Should", verb, rest @ ..] if *verb != "Be" => format!("{subject}DoesNot{verb}{}", rest.concat()),
        _ => return None,
    })
}

fn fact(words: &[&str]) -> Option<String> {
    let at = words.iter().position(|word| is_in(FACTS, word))?;
    let subject = noun(&words[..at])
        .filter(|_| words[0] != "No" && !is_in("Could Can You Must Should Error Exception", words[at - 1]))?;
    let end = (at + 2..words.len()).find(|&end| words[end] != "To" && is_in(LINKS, words[end])).unwrap_or(words.len());
    let rest = words[at..end].concat();
    let lacks_verb = is_in("Not Too Closed Missing Found", words[at]);
    (end <= MAX_WORDS).then(|| if lacks_verb { is(&subject) + &rest } else { subject + &rest })
}

fn flaw(words: &[&str]) -> Option<String> {
    match words {
        ["No", "Such", rest @ ..] => Some(noun(rest)? + "DoesNotExist"),
        ["No", rest @ .., done] if done.ends_with("ed") || *done == "Found" => {
            Some(format!("No{}{done}", is(&noun(rest)?)))
        }
        ["No", rest @ ..] => Some(format!("ThereIsNo{}", noun(rest)?)),
        [flaw, rest @ ..] if is_in(FLAWS, flaw) => Some(is(&noun(rest)?) + flaw),
        _ => None,
    }
}

/// Each as its words, without brackets, articles and what only leads to a value.
fn clauses(message: &str) -> Vec<Vec<String>> {
    let mut depth = 0;
    let is_outside = |letter: &char| {
        depth += i32::from("([{".contains(*letter)) - i32::from(")]}".contains(*letter));
        depth <= 0
    };
    let message: String = message.replace(".get", " ").chars().filter(is_outside).collect();
    let words = |clause: &str| {
        let mut words: Vec<_> = clause.split_whitespace().map(|word| capitalised(&word.replace('\'', ""))).collect();
        words.retain(|word| !["", "A", "An", "The"].contains(&word.as_str()));
        words.retain(|word| word.strip_suffix("Exception").is_none_or(str::is_empty));
        while words.pop_if(|word| is_in(LINKS, word) || is_in(ANSWERS, word)).is_some() {}
        words
    };
    let is_prose = |clause: &&str| clause.is_ascii() && !clause.contains(['<', '>', '=']);
    // A dot within a word is part of a name.
    message
        .split(". ")
        .flat_map(|sentence| sentence.split([':', ',', ';', '!', '\n']))
        .filter(is_prose)
        .map(words)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_becomes_what_was_the_case() {
        let pairs = [
            ("Lock duration must be greater than 0, but was '{}'", "LockDurationIsNotPositive"),
            ("The tags must not be empty", "TagsAreEmpty"),
            ("Name cannot contain spaces", "NameContainsSpaces"),
            ("An owner is required", "OwnerIsMissing"),
            ("Topic '{}' has already been subscribed", "TopicHasAlreadyBeenSubscribed"),
            ("Owner with id {} not found in the list", "OwnerIsNotFound"),
            ("Unknown client mode {}", "ClientModeIsUnknown"),
            ("Property 'log.dir' not defined. Set it", "PropertyLogDirIsNotDefined"),
            ("no such note", "NoteDoesNotExist"),
            ("Error while mapping: Could not parse the date '{}' as {}", "DateCannotBeParsed"),
            ("'{}' not found", ""),
            ("size < 0", ""),
            ("You should call open first", ""),
            ("", ""),
        ];
        for (message, condition) in pairs {
            assert_eq!(state(message).or_else(|| inability(message)).unwrap_or_default(), condition, "{message}");
        }
    }
}
