//! Which library a class asserts with, and in which form it expects an exception.

use crate::analysis::source::SourceFile;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Assertions {
    /// Those of JUnit or TestNG.
    Framework,
    Hamcrest,
    Truth,
    AssertJ(AssertJForm),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AssertJForm {
    ThrownBy,
    ExceptionOfType,
    /// The framework catches the exception, and AssertJ looks at it.
    AssertThrows,
}

impl Assertions {
    /// The library of the first of `files` that asserts, and the form of the first that has it and expects a throw.
    pub(super) fn of(files: &[&SourceFile]) -> Option<Self> {
        let library = files.iter().find_map(|file| Self::of_file(file))?;
        let Self::AssertJ(usual) = library else { return Some(library) };
        let mut alike = files.iter().filter(|file| matches!(Self::of_file(file), Some(Self::AssertJ(_))));
        Some(Self::AssertJ(alike.find_map(|file| AssertJForm::of_file(file)).unwrap_or(usual)))
    }

    fn of_file(file: &SourceFile) -> Option<Self> {
        let count = |calls: &[&str]| calls.iter().map(|call| file.syntax.text.matches(call).count()).sum::<usize>();
        let (fluent, plain) = (count(&["assertThat"]), count(&["assertEquals(", "assertTrue(", "assertNotNull("]));
        let imports = |package: &str| file.imports.iter().any(|import| import.name.starts_with(package));
        let libraries = [
            ("org.assertj.core.", Self::AssertJ(AssertJForm::ThrownBy)),
            ("com.google.common.truth.", Self::Truth),
            ("org.hamcrest.", Self::Hamcrest),
        ];
        let library = libraries.into_iter().find(|(package, _)| imports(package)).filter(|_| fluent > plain);
        library.map(|(_, library)| library).or((plain + count(&["assertThrows("]) > 0).then_some(Self::Framework))
    }

    /// The start of the name of the jar that has it.
    pub fn artifact(self) -> Option<&'static str> {
        match self {
            Self::Framework => None,
            Self::Hamcrest => Some("hamcrest"),
            Self::Truth => Some("truth"),
            Self::AssertJ(_) => Some("assertj-core"),
        }
    }
}

impl AssertJForm {
    fn of_file(file: &SourceFile) -> Option<Self> {
        let forms = [
            ("assertThrows(", Self::AssertThrows),
            (".isThrownBy(", Self::ExceptionOfType),
            ("ThatThrownBy(", Self::ThrownBy),
        ];
        let counts = forms.map(|(call, form)| (file.syntax.text.matches(call).count(), form));
        counts.into_iter().filter(|&(count, _)| count > 0).max_by_key(|&(count, _)| count).map(|(_, form)| form)
    }
}
