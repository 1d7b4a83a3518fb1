//! Turns a page's data into HTML. Every text is masked, has its invisible characters spelled out, and is escaped.

use std::sync::LazyLock;

use indicatif::HumanCount;
use minijinja::value::Serde;
use minijinja::{Environment, Value, escape_formatter};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::approval::visible;
use crate::audit::RecordMasker;
use crate::base::failure::Error;
use crate::secrets::Origin;
use crate::workspace::secrecy::Secrecy;

macro_rules! templates {
    ($($name:literal),*) => { [$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),*] };
}

/// The ending of their names turns on escaping for HTML.
const TEMPLATES: [(&str, &str); 9] = templates!(
    "page", "parts", "problem", "inbox", "activity", "call", "undo", "agents", "policy"
);

fn environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    for (name, text) in TEMPLATES {
        environment.add_template(name, text)?;
    }
    environment.set_formatter(|out, state, value| match value.as_str().filter(|_| !value.is_safe()) {
        Some(text) => escape_formatter(out, state, &Value::from(visible(text))),
        None => escape_formatter(out, state, value),
    });
    environment.add_filter("n", |number: u64| HumanCount(number).to_string());
    // A name that must come back as it is goes into a link in this form.
    environment.add_filter("url", |text: &str| {
        utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
    });
    Ok(environment)
}

pub(super) fn render(template: &str, mut data: serde_json::Value) -> Result<String, Error> {
    static ENVIRONMENT: LazyLock<Result<Environment, minijinja::Error>> = LazyLock::new(environment);
    static SECRECY: LazyLock<Secrecy> = LazyLock::new(Secrecy::default);
    // Servers mask what they store, but an operator's own texts and a log from fsgate 0.1.0 have had no masks.
    RecordMasker::new(SECRECY.masker(Origin::Message)).mask_json(&mut data);
    let failed = |error: &minijinja::Error| Error::new(format!("cannot make the page: {error}"));
    let template = ENVIRONMENT
        .as_ref()
        .map_err(failed)?
        .get_template(&format!("{template}.html"));
    template
        .and_then(|template| template.render(Value::from(Serde(&data))))
        .map_err(|error| failed(&error))
}
