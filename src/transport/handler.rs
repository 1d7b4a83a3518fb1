//! The gateway as an rmcp server: tool lists, calls, cancellation and progress.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, DiscoverResult, Implementation,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::caller::Caller;
use crate::gateway::Core;
use crate::pace::Pace;
use crate::tools::{Content, Reply};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Handler(pub Arc<Core>);

/// The transport puts the caller in each request. Without one, nothing is served.
fn caller(context: &RequestContext<RoleServer>) -> Result<Arc<Caller>, ErrorData> {
    let over_http = || context.extensions.get::<axum::http::request::Parts>()?.extensions.get();
    let caller = context.extensions.get::<Arc<Caller>>().or_else(over_http);
    caller.cloned().ok_or_else(|| ErrorData::internal_error("the caller is unknown", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        InitializeResult::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fsgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.0.instructions())
    }

    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let result = DiscoverResult::from_server_info(ProtocolVersion::KNOWN_VERSIONS.to_vec(), self.get_info());
        // The instructions name the roots, which a shared cache should not hand to strangers.
        Ok(result.with_cache_scope(CacheScope::Private))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.0.tools(&*caller(&context)?);
        Ok(ListToolsResult::with_all_items(tools).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (core, caller) = (Arc::clone(&self.0), caller(&context)?);
        let internal = |error: &dyn std::error::Error| ErrorData::internal_error(error.to_string(), None);
        let slot = Arc::clone(&core.slots).acquire_owned().await.map_err(|error| internal(&error))?;
        let pace = Arc::new(Pace::new(core.limits.call_time));
        let mut call = tokio::task::spawn_blocking({
            let (pace, name) = (Arc::clone(&pace), request.name.clone());
            move || {
                let _slot = slot;
                core.call(&caller, &name, &Value::Object(request.arguments.unwrap_or_default()), &pace)
            }
        });
        let mut progress = Progress { context: &context, pace: &pace, sent: None };
        let finished = tokio::select! {
            biased;
            finished = &mut call => finished,
            () = context.ct.cancelled() => {
                pace.cancel();
                call.await
            }
            never = progress.keep_sending() => match never {},
        };
        if pace.is_announced() && !context.ct.is_cancelled() {
            progress.send().await;
        }
        let Some(Reply { content, structured, is_error, .. }) = finished.map_err(|error| internal(&error))? else {
            let message = format!("There is no tool '{:.64}'. Call tools/list to see the tools.", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let content = vec![match content {
            Content::Text(text) => ContentBlock::text(text),
            Content::Block(block) => serde_json::from_value(block).map_err(|error| internal(&error))?,
        }];
        let mut result = if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
        result.structured_content = structured;
        Ok(result.into())
    }
}

/// Tells a client that asked how far its call has come.
struct Progress<'a> {
    context: &'a RequestContext<RoleServer>,
    pace: &'a Pace,
    sent: Option<u64>,
}

impl Progress<'_> {
    async fn keep_sending(&mut self) -> std::convert::Infallible {
        if self.context.meta.get_progress_token().is_none() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            if self.pace.steps() > 0 {
                self.send().await;
            }
        }
    }

    async fn send(&mut self) {
        let steps = self.pace.steps();
        // The protocol wants each value to be higher than the last.
        if self.sent < Some(steps)
            && let Some(token) = self.context.meta.get_progress_token()
        {
            self.sent = Some(steps);
            let _ = self.context.peer.notify_progress(ProgressNotificationParam::new(token, steps as f64)).await;
        }
    }
}
