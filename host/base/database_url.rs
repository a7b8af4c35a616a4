//! The address of a PostgreSQL database. It may hold a password, which nothing prints.

use std::fmt;
use std::path::Path;

use crate::base::text::excerpt;

#[derive(Clone)]
pub(crate) struct DatabaseUrl {
    whole: String,
    without_password: String,
}

impl DatabaseUrl {
    /// The variables in which the password may be.
    pub(crate) const VARIABLES: [&str; 2] = ["PGPASSWORD", "TOOLBAY_STATE"];

    /// The database that `state` names, unless it names a folder. No error quotes more than the scheme.
    pub(crate) fn in_place_of(state: &Path) -> Option<Result<Self, String>> {
        let text = state.to_str()?;
        let (scheme, rest) = text.split_once("://")?;
        if scheme.contains(['/', '\\']) {
            return None;
        }
        if !matches!(scheme, "postgres" | "postgresql") {
            let scheme = excerpt(scheme);
            return Some(Err(format!(
                "the state cannot be kept at `{scheme}://`: give a folder, or a `postgres://` address"
            )));
        }

        let (login, location) = rest
            .split_once('@')
            .map_or((None, rest), |(login, location)| (Some(login), location));
        if location.contains('@') || login.is_some_and(|login| login.contains(['/', '?'])) {
            let message = "the database's address is unclear: in its password, write `@` as `%40`, `/` as `%2F` and `?` as `%3F`";
            return Some(Err(message.to_owned()));
        }
        let mut shown = format!("{scheme}://");
        if let Some(login) = login {
            shown += login.split(':').next().unwrap_or_default();
            shown.push('@');
        }
        let (place, query) = location.split_once('?').unwrap_or((location, ""));
        shown += place;
        let is_shown = |pair: &&str| !pair.is_empty() && !pair.to_lowercase().contains("password");
        let parameters: Vec<&str> = query.split('&').filter(is_shown).collect();
        if !parameters.is_empty() {
            shown += &format!("?{}", parameters.join("&"));
        }
        Some(Ok(Self {
            whole: text.to_owned(),
            without_password: shown,
        }))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.whole
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_password)
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_password_is_shown() {
        let shown =
            |text: &str| DatabaseUrl::in_place_of(Path::new(text)).map(|url| format!("{url:?}"));
        assert_eq!(shown("./state"), None);
        assert_eq!(
            shown("postgres://u:hunter2@a:1,b:2/db?password=hunter2&sslmode=require").unwrap(),
            "Ok(postgres://u@a:1,b:2/db?sslmode=require)"
        );
        for text in [
            "postgres://u:x@hunter2@h/db",
            "postgres://u:x/hunter2@h",
            "postgres://h?password=x@hunter2",
            "mysql://u:hunter2@h",
        ] {
            let shown = shown(text).unwrap();
            assert!(
                shown.starts_with("Err") && !shown.contains("hunter2"),
                "{shown}"
            );
        }
    }
}
