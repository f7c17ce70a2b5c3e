//! The scheme by which a class names its tests, learnt from the names that it has.

/// What a name can say. Each part is in `UpperCamelCase`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TestName {
    /// The method that is called.
    pub subject: String,
    /// Completes the subject, as `RejectsNullOptions` does.
    pub behaviour: String,
    /// Completes "when".
    pub condition: Option<String>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Outcome {
    Exception(String),
    /// Of an HTTP response, as `NotFound`.
    Status(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Naming {
    /// Names start with `test`.
    has_prefix: bool,
    /// `None` for a plain phrase in camel case.
    scheme: Option<Scheme>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Scheme {
    case: Case,
    clauses: Vec<Clause>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Case {
    Camel,
    /// Clauses in camel case, with underscores between them.
    Joined,
    Snake,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Clause {
    role: Role,
    /// Empty if it starts with none.
    keyword: &'static str,
    is_capital: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Subject,
    Condition,
    Outcome,
}

const KEYWORDS: [&str; 7] = ["Given", "When", "If", "With", "Should", "Then", "Expect"];
/// Those with which the names of methods usually start.
const VERBS: &str = "accept acquire add append apply assign authenticate authorize bind build calculate call cancel change \
    check clear close compare compile complete compute configure connect construct convert copy create decode decrypt \
    delete deserialize detect disable download edit enable encode encrypt evaluate execute export extend extract fetch \
    find flush format generate get handle import init initialize insert invalidate invoke join list load lock login \
    lookup map merge move notify open parse pay print publish put read receive refresh register release remove rename \
    render replace reset resolve retrieve roll run save schedule search select send serialize set show sign start stop \
    store submit subscribe take transfer transform unlock update upload validate verify withdraw write";

impl Naming {
    /// `None` if there are no names.
    pub fn of(names: &[&str]) -> Option<Self> {
        let has_prefix = 2 * names.iter().filter(|name| name.starts_with("test")).count() > names.len();
        let bare = names.iter().map(|name| name.strip_prefix("test").unwrap_or(name).trim_start_matches('_'));
        let schemes: Vec<_> = bare.filter_map(Scheme::of).collect();
        let count = |scheme: &&Scheme| schemes.iter().filter(|other| other == scheme).count();
        let commonest = schemes.iter().rev().max_by_key(count).filter(|_| 2 * schemes.len() >= names.len());
        (!names.is_empty()).then(|| Self { has_prefix, scheme: commonest.cloned() })
    }

    pub fn name(&self, name: &TestName) -> String {
        let plain = || format!("{}{}", name.subject, name.behaviour);
        self.prefixed(&uncapitalised(&self.scheme.as_ref().map_or_else(plain, |scheme| scheme.name(name))))
    }

    pub fn prefixed(&self, name: &str) -> String {
        match &self.scheme {
            _ if !self.has_prefix || name.starts_with("test") => name.into(),
            Some(Scheme { case: Case::Snake, .. }) => format!("test_{name}"),
            _ => format!("test{}", capitalised(name)),
        }
    }
}

impl Scheme {
    fn of(name: &str) -> Option<Self> {
        let segments: Vec<_> = name.split('_').filter(|segment| !segment.is_empty()).collect();
        let case = match segments.len() {
            0 | 1 => Case::Camel,
            length if length > 3 && segments.iter().filter(|own| words(own).len() > 1).count() <= 1 => Case::Snake,
            _ => Case::Joined,
        };
        let keyword = |word: &str| KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
        let starts: Vec<_> = match case {
            Case::Joined => segments.iter().filter_map(|segment| words(segment).first().copied()).collect(),
            _ => {
                let all = segments.iter().flat_map(|segment| words(segment)).enumerate();
                all.filter(|&(at, word)| at == 0 || keyword(word).is_some()).map(|(_, word)| word).collect()
            }
        };
        let mut clauses: Vec<Clause> = Vec::new();
        for (at, start) in starts.iter().enumerate() {
            let has = |role| clauses.iter().any(|clause| clause.role == role);
            let keyword = keyword(start).unwrap_or_default();
            let role = match keyword {
                "When" if clauses.iter().any(|clause| clause.keyword == "Given") => Role::Subject,
                "Given" | "When" | "If" | "With" => Role::Condition,
                "" if at > 0 && at + 1 == starts.len() && !has(Role::Outcome) => Role::Outcome,
                "" if has(Role::Subject) => Role::Condition,
                "" => Role::Subject,
                _ => Role::Outcome,
            };
            if !has(role) {
                clauses.push(Clause { role, keyword, is_capital: at > 0 && start.starts_with(char::is_uppercase) });
            }
        }
        let has_outcome = clauses.iter().any(|clause| clause.role == Role::Outcome);
        (has_outcome || case != Case::Camel).then_some(Self { case, clauses })
    }

    fn has(&self, role: Role) -> bool {
        self.clauses.iter().any(|clause| clause.role == role)
    }

    fn name(&self, name: &TestName) -> String {
        let has_place = self.has(Role::Condition) && self.has(Role::Outcome);
        let has_keyword = self.clauses.iter().any(|clause| clause.role == Role::Outcome && !clause.keyword.is_empty());
        let is_capital = self.clauses.last().is_some_and(|clause| clause.is_capital);
        let clauses: Vec<_> = match has_place || has_keyword {
            true => self.clauses.iter().filter_map(|&own| Some((self.clause(own, name)?, own.is_capital))).collect(),
            false => vec![(name.subject.clone(), false), (name.behaviour.clone(), is_capital)],
        };
        let cased = |(text, is_capital): &(String, bool)| match self.case {
            Case::Snake => words(text).join("_").to_lowercase(),
            Case::Joined if !is_capital => uncapitalised(text),
            _ => text.clone(),
        };
        clauses.iter().map(cased).collect::<Vec<_>>().join(if self.case == Case::Camel { "" } else { "_" })
    }

    fn clause(&self, Clause { role, keyword, .. }: Clause, name: &TestName) -> Option<String> {
        let subject = if self.has(Role::Subject) { "" } else { &name.subject };
        let (verb, object) = match &name.outcome {
            Outcome::Exception(class) => ("Throw", class),
            Outcome::Status(status) => ("Return", status),
        };
        let text = match (role, keyword) {
            (Role::Subject, _) => name.subject.clone(),
            (Role::Condition, "With") => return Some(format!("When{}", name.condition.as_ref()?)),
            (Role::Condition, _) => name.condition.clone()?,
            (_, "Should") if subject.is_empty() => format!("{verb}{object}"),
            (_, "Should") if subject.starts_with("Constructor") => {
                subject.replacen("Constructor", "FailToConstruct", 1)
            }
            (_, "Should") if verb == "Throw" && starts_with_verb(subject) => format!("FailTo{subject}"),
            (_, "Should") if verb == "Throw" => format!("ThrowFrom{subject}"),
            (_, "Should") => format!("{verb}{object}From{subject}"),
            (_, "Expect") if subject.is_empty() => object.clone(),
            (_, "Expect") => format!("{subject}To{verb}{object}"),
            _ => format!("{subject}{verb}s{object}"),
        };
        let lacks_condition = role == Role::Outcome && !self.has(Role::Condition);
        let condition = name.condition.as_ref().filter(|_| lacks_condition).map(|own| format!("When{own}"));
        Some(format!("{keyword}{text}{}", condition.unwrap_or_default()))
    }
}

impl TestName {
    /// For `@DisplayName`.
    pub fn sentence(&self) -> String {
        let outcome = match &self.outcome {
            Outcome::Exception(class) => format!("throws {class}"),
            Outcome::Status(status) => format!("returns {}", words(status).join(" ")),
        };
        let condition = self.condition.as_ref().map(|own| format!(" when {}", words(own).join(" ").to_lowercase()));
        format!("{} {outcome}{}", uncapitalised(&self.subject), condition.unwrap_or_default())
    }
}

fn starts_with_verb(name: &str) -> bool {
    words(name).first().is_some_and(|first| VERBS.split(' ').any(|verb| verb.eq_ignore_ascii_case(first)))
}

/// Of a name in camel case. An acronym is one word.
fn words(name: &str) -> Vec<&str> {
    let letters: Vec<_> = name.char_indices().collect();
    let starts_word = |at: &usize| {
        let is_next_small = letters.get(at + 1).is_some_and(|(_, next)| next.is_lowercase());
        *at == 0 || letters[*at].1.is_uppercase() && (!letters[at - 1].1.is_uppercase() || is_next_small)
    };
    let starts: Vec<_> = (0..letters.len()).filter(starts_word).map(|at| letters[at].0).chain([name.len()]).collect();
    starts.windows(2).map(|pair| &name[pair[0]..pair[1]]).collect()
}

fn capitalised(name: &str) -> String {
    let mut letters = name.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn uncapitalised(name: &str) -> String {
    let first = words(name).first().copied().unwrap_or_default();
    first.to_lowercase() + &name[first.len()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_name_follows_the_old_ones() {
        let name = TestName {
            subject: "AddVisit".into(),
            behaviour: "RejectsNullId".into(),
            condition: Some("IdIsNull".into()),
            outcome: Outcome::Exception("Refused".into()),
        };
        let pairs = [
            ("processFormWithBlankName", "addVisitRejectsNullId"),
            ("testParse", "testAddVisitRejectsNullId"),
            ("testParse_emptyInput", "testAddVisit_rejectsNullId"),
            ("givenEmptyIndex_find_returnsNothing", "givenIdIsNull_addVisit_throwsRefused"),
            ("givenUser_whenSave_thenStored", "givenIdIsNull_whenAddVisit_thenThrowsRefused"),
            ("find_WhenEmpty_ShouldReturnNothing", "addVisit_WhenIdIsNull_ShouldThrowRefused"),
            ("find_shouldReturnNothing", "addVisit_shouldThrowRefusedWhenIdIsNull"),
            ("find_emptyIndex_returnsNothing", "addVisit_idIsNull_throwsRefused"),
            ("shouldFindOwner", "shouldFailToAddVisitWhenIdIsNull"),
            ("should_get_user_when_it_exists", "should_fail_to_add_visit_when_id_is_null"),
            ("when_findUser_expect_one", "when_id_is_null_expect_add_visit_to_throw_refused"),
            ("saves_a_new_user", "add_visit_rejects_null_id"),
        ];
        for (old, new) in pairs {
            assert_eq!(Naming::of(&[old]).unwrap().name(&name), new, "{old}");
        }
        assert_eq!(Naming::of(&["a_b_c", "parses", "prints"]).unwrap().name(&name), "addVisitRejectsNullId");
        assert_eq!(name.sentence(), "addVisit throws Refused when id is null");
        let noun = TestName { subject: "Tenants".into(), ..name };
        assert_eq!(Naming::of(&["shouldFindOwner"]).unwrap().name(&noun), "shouldThrowFromTenantsWhenIdIsNull");
    }
}
