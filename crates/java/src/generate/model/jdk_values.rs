//! Ways to make the JDK's common types, from the table that the solver reads too.

use std::sync::LazyLock;

const TABLE: &str = include_str!("../../../jvm/solver/jdk-values.txt");

/// The type made, and its code in the table's notation. For a more general type, the earlier entries are preferred.
pub(super) static JDK_VALUES: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
    let literals = [("String", "$s".into()), ("Integer", "$i".into())];
    literals.into_iter().chain(TABLE.lines().filter(|row| !row.starts_with('#')).filter_map(offered)).collect()
});

/// `None` for a row that only the solver uses.
fn offered(row: &str) -> Option<(&str, String)> {
    let mut columns = row.split('|').skip(1).map(str::trim);
    let (member, made, arguments) = (columns.next()?, columns.next()?, columns.next().unwrap_or_default());
    let path = member.split('(').next()?;
    let without_package = &path[path.find(char::is_uppercase)?..];
    let keyword = if path.starts_with("new ") { "new " } else { "" };
    Some((made, format!("{keyword}#{without_package}{arguments}")))
}
