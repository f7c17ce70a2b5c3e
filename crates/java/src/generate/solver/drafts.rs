//! A solution as a test of its class.

use super::solution::{Find, NewFixture, Solution};
use crate::analysis::guard::string_literal;
use crate::analysis::source::Import;
use crate::analysis::syntax::NodeExt;
use crate::analysis::testing::is_test_method;
use crate::generate::edit::{ClassNeeds, Draft};
use crate::generate::repair::{Expected, Parts, TestSpec, has_jar, version_of};
use crate::verify::build::Module;
use crate::{Framework, Project};

impl Solution {
    /// The one that asserts most comes first. A message may turn out to differ between locales, for one.
    pub fn drafts(&self, project: &Project, spec: &TestSpec, module: &Module) -> Vec<Draft> {
        let find = &self.find;
        let classes = find.imports.iter().map(|name| Import::single(name, false));
        let mut parts = Parts {
            name: spec.code_style.name(&self.names[0]),
            set_up: find.set_up.clone(),
            call: find.call.clone(),
            imports: classes.chain(find.static_imports.iter().map(|name| Import::single(name, true))).collect(),
            throws: find.set_up_throws.clone(),
            ..Parts::default()
        };
        if spec.code_style.has_display_names && spec.dialect.framework == Framework::Junit5 {
            parts.annotations.push(format!("@DisplayName({})", string_literal(&self.names[0].sentence())));
            parts.imports.push(Import::single("org.junit.jupiter.api.DisplayName", false));
        }
        if find.test_class.is_some() && (find.wrapper.is_some() || !find.matchers.is_empty()) {
            log_in(project, spec, &mut parts);
        }
        let mut needs = find.fixture.as_ref().map(|own| needs(own, &parts, spec, module)).unwrap_or_default();
        if find.uses_folder {
            add_folder(spec.dialect.framework, module, &mut parts, &mut needs);
        }
        let others = self.names[1..].iter().filter(|_| spec.task.test_name.is_none());
        let other_names: Vec<_> = others.map(|name| spec.code_style.name(name)).collect();
        let draft = |expected: Expected| {
            let of_call = find.call_throws.clone().filter(|_| expected.is_call_bare(spec.dialect));
            // Throwable is later in the alphabet than Exception, and covers it.
            let parts = Parts { throws: parts.throws.clone().max(of_call), expected, ..parts.clone() };
            Draft { needs: needs.clone(), other_names: other_names.clone(), ..spec.phrase(&parts) }
        };
        expectations(find).into_iter().map(draft).collect()
    }
}

fn expectations(find: &Find) -> Vec<Expected> {
    let mut least = Expected { exception: find.exception.clone(), ..Expected::default() };
    least.matchers.extend(find.matchers.first().cloned());
    if let Some(wrapper) = &find.wrapper {
        least.cause = Some(std::mem::replace(&mut least.exception, wrapper.clone()));
    }
    let mut more = Expected { matchers: find.matchers.clone(), ..least.clone() };
    if find.wrapper.is_none() && find.matchers.is_empty() {
        more.properties = find.properties.iter().map(|own| (own.access.clone(), own.value.clone())).collect();
        more.cause = find.cause.clone();
    }
    // A wrapper's message only holds that of its cause.
    let stretch =
        find.message_stretch.clone().filter(|own| own.len() > find.message_part.as_ref().map_or(0, String::len));
    let messages = [(&find.message, find.wrapper.is_some()), (&stretch, true), (&find.message_part, true)].into_iter();
    let messages = messages.filter_map(|(text, is_partial)| Some((string_literal(text.as_ref()?), is_partial)));
    let is_new =
        |(text, _): &(String, bool)| find.matchers.is_empty() && more.properties.iter().all(|own| own.1 != *text);
    let with_message = |(text, is_partial)| Expected { message: Some(text), is_partial, ..more.clone() };
    let mut all: Vec<_> = messages.take_while(is_new).map(with_message).collect();
    if all.is_empty() {
        all.push(more);
    }
    all.push(least);
    all.dedup();
    all
}

/// A request is sent as the user whom the class's first test with one has.
fn log_in(project: &Project, spec: &TestSpec, parts: &mut Parts) {
    let Some(file) = spec.task.destination.class.and_then(|class| project.symbols.file_of(class)) else { return };
    let (syntax, nodes) = (&file.syntax, file.syntax.root().descendants().map(|(node, _)| node));
    let modifiers = nodes.filter(|&node| is_test_method(syntax, node)).filter_map(|test| test.part("modifiers"));
    let mut annotations = modifiers.flat_map(NodeExt::parts).map(|node| syntax.text_of(node));
    if let Some(user) = annotations.find(|text| text.starts_with("@With")) {
        parts.annotations.push(user.into());
        parts.imports.extend(file.imports.iter().cloned());
    }
}

fn needs(fixture: &NewFixture, parts: &Parts, spec: &TestSpec, module: &Module) -> ClassNeeds {
    let (mut before, mut names, mut annotation) = (fixture.before.clone(), Vec::new(), None);
    match spec.dialect.framework {
        _ if !fixture.has_mocks => {}
        Framework::Junit5 if has_jar(module, "mockito-junit-jupiter") => {
            annotation = Some("@ExtendWith(MockitoExtension.class)".into());
            names = vec!["org.junit.jupiter.api.extension.ExtendWith", "org.mockito.junit.jupiter.MockitoExtension"];
        }
        Framework::Junit4 => {
            annotation = Some("@RunWith(MockitoJUnitRunner.class)".into());
            names = vec!["org.junit.runner.RunWith", "org.mockito.junit.MockitoJUnitRunner"];
        }
        _ => {
            let is_old =
                version_of(module, &["mockito-core"]).is_some_and(|own| !own.is_empty() && own[..] < [3, 4][..]);
            before.insert(0, format!("MockitoAnnotations.{}(this);", if is_old { "initMocks" } else { "openMocks" }));
            // TestNG keeps one object for all tests, and Mockito makes a new subject only for an empty field.
            let subject = fixture.fields.iter().filter(|field| field.contains("InjectMocks\n"));
            let subject = subject.filter_map(|field| field.trim_end_matches(';').rsplit(' ').next());
            let resets = subject.filter(|_| spec.dialect.framework == Framework::Testng);
            before.splice(..0, resets.map(|name| format!("{name} = null;")));
            names = vec!["org.mockito.MockitoAnnotations"];
        }
    }
    let (hook, modifier) = match spec.dialect.framework {
        Framework::Junit5 => ("org.junit.jupiter.api.BeforeEach", ""),
        Framework::Junit4 => ("org.junit.Before", "public "),
        Framework::Testng => ("org.testng.annotations.BeforeMethod", "public "),
    };
    let hook = Import::single(hook, false);
    let body: String = before.iter().map(|statement| format!("    {statement}\n")).collect();
    let set_up = (!before.is_empty()).then(|| format!("@{}\n{modifier}void setUp() {{\n{body}}}", hook.simple_name()));
    let imports = names.into_iter().map(|name| Import::single(name, false)).chain([hook]);
    ClassNeeds {
        is_fixture: true,
        annotation,
        members: fixture.fields.iter().cloned().chain(set_up).collect(),
        imports: imports.chain(parts.imports.iter().cloned()).collect(),
    }
}

fn add_folder(framework: Framework, module: &Module, parts: &mut Parts, needs: &mut ClassNeeds) {
    let class = |name| Import::single(name, false);
    parts.imports.push(class("java.nio.file.Path"));
    let is_old = version_of(module, &["junit-jupiter-api"]).is_some_and(|own| !own.is_empty() && own[..] < [5, 4][..]);
    let folder = match framework {
        Framework::Junit5 if !is_old => {
            parts.imports.push(class("org.junit.jupiter.api.io.TempDir"));
            parts.parameters = "@TempDir Path tempDir".into();
            return;
        }
        Framework::Junit4 => {
            needs.members.push("@Rule\npublic final TemporaryFolder temporaryFolder = new TemporaryFolder();".into());
            needs.imports.extend([class("org.junit.Rule"), class("org.junit.rules.TemporaryFolder")]);
            "temporaryFolder.getRoot().toPath()"
        }
        _ => {
            parts.imports.push(class("java.nio.file.Files"));
            parts.throws = parts.throws.take().max(Some("Exception".into()));
            "Files.createTempDirectory(\"test\")"
        }
    };
    parts.set_up.insert(0, format!("Path tempDir = {folder};"));
}
