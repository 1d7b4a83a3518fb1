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
use crate::audit::Status;
use crate::base::failure::Error;

pub(super) fn page(visit: &Visit, path: &str, fields: &Fields) -> Result<String, Error> {
    let requests = visit.operator.open_requests(None)?;
    let (name, id) = path.split_once('/').map_or((path, None), |(name, id)| (name, Some(id)));
    let data = match name {
        "inbox" => Ok(inbox::data(visit, &requests, id)),
        "activity" => activity::timeline(visit, fields),
        "call" => activity::call(visit, id.unwrap_or_default(), fields),
        "undo" => undo::data(visit, fields),
        "agents" => agents::data(visit),
        "policy" => policy::data(visit, fields),
        _ => Err(Error::new("There is no such page.")),
    };
    let template = if data.is_ok() { name } else { "problem" };
    let waiting = requests
        .iter()
        .filter(|request| matches!(request.approval.status, Status::Pending));
    let context = json!({
        "data": data.unwrap_or_else(|error| error.to_string().into()),
        "fields": fields.0,
        "name": visit.operator.name(),
        "waiting": waiting.count(),
    });
    render(template, context)
}
