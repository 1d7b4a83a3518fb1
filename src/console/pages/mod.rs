//! The console's pages. Each gathers the data for the template of its name, and changes nothing.

mod activity;
mod agents;
mod fields;
mod inbox;
mod policy;
mod undo;

use serde_json::json;

pub(super) use fields::Fields;
pub(super) use undo::UndoChoice;

use super::render::render;
use super::state::Visit;
use crate::base::failure::Error;

pub(super) fn page(visit: &Visit, path: &str, fields: &Fields) -> Result<String, Error> {
    let (name, id) = path.split_once('/').map_or((path, None), |(name, id)| (name, Some(id)));
    let data = match name {
        "inbox" => inbox::data(visit, id),
        "activity" => activity::timeline(visit, fields),
        "call" => activity::call(visit, id.unwrap_or_default(), fields),
        "undo" => undo::data(visit, fields),
        "agents" => agents::data(visit),
        "policy" => policy::data(visit, fields),
        _ => Err(Error::new("There is no such page.")),
    };
    let template = if data.is_ok() { name } else { "problem" };
    let waiting = data.as_ref().ok().and_then(|data| data.get("waiting")?.as_u64());
    let context = json!({
        "data": data.unwrap_or_else(|error| error.to_string().into()),
        "fields": fields.0,
        "name": visit.operator.name(),
        "waiting": waiting.unwrap_or_else(|| inbox::waiting(visit.console)),
    });
    render(template, context)
}
