//! The gateway as an rmcp server: tool lists, calls, resources, cancellation and progress.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, DiscoverResult, ErrorCode,
    Implementation, InitializeResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::gateway::{Core, Target};
use crate::pace::Pace;
use crate::tools::{Content, Reply, ResourceMethod};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Handler(pub Arc<Core>);

/// The transport puts the caller in each request. Without one, nothing is served.
fn caller(context: &RequestContext<RoleServer>) -> Result<Arc<Caller>, ErrorData> {
    let over_http = || context.extensions.get::<axum::http::request::Parts>()?.extensions.get();
    let caller = context.extensions.get::<Arc<Caller>>().or_else(over_http);
    caller.cloned().ok_or_else(|| ErrorData::internal_error("the caller is unknown", None))
}

fn internal(error: impl std::error::Error) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

impl Handler {
    /// Runs a call on a thread of its own, passing on cancellation and progress.
    async fn run(
        &self,
        context: &RequestContext<RoleServer>,
        call: impl FnOnce(&Core, &Caller, &Pace) -> Option<Reply> + Send + 'static,
    ) -> Result<Option<Reply>, ErrorData> {
        let (core, caller) = (Arc::clone(&self.0), caller(context)?);
        let slot = Arc::clone(&core.slots).acquire_owned().await.map_err(internal)?;
        let pace = Arc::new(Pace::new(core.limits.call_time));
        let mut call = tokio::task::spawn_blocking({
            let pace = Arc::clone(&pace);
            move || {
                let _slot = slot;
                call(&core, &caller, &pace)
            }
        });
        let mut progress = Progress { context, pace: &pace, sent: None };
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
        finished.map_err(internal)
    }

    fn require_resources(&self) -> Result<(), ErrorData> {
        let message = "This server has no resources. They come with the markdown set (--path DIR).";
        self.0.has_resources().then_some(()).ok_or_else(|| ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
    }

    async fn resources<T: DeserializeOwned>(
        &self,
        method: ResourceMethod,
        params: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<T, ErrorData> {
        self.require_resources()?;
        let target = Target::Resources(method);
        let reply = self.run(context, move |core, caller, pace| core.call(caller, target, &params, pace)).await?;
        let Some(Reply { content: Content::Text(text), is_error, .. }) = reply else {
            return Err(ErrorData::internal_error("the resources gave no answer", None));
        };
        if is_error {
            return Err(serde_json::from_str(&text).unwrap_or_else(internal));
        }
        serde_json::from_str(&text).map_err(internal)
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.resources = self.0.has_resources().then(Default::default);
        InitializeResult::new(capabilities)
            .with_server_info(Implementation::new(self.0.name(), env!("CARGO_PKG_VERSION")))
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
        let (name, arguments) = (request.name.clone(), Value::Object(request.arguments.unwrap_or_default()));
        let reply = self.run(&context, move |core, caller, pace| core.call(caller, &*name, &arguments, pace)).await?;
        let Some(Reply { content, structured, is_error, .. }) = reply else {
            let message = format!("There is no tool '{:.64}'. Call tools/list to see the tools.", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let content = vec![match content {
            Content::Text(text) => ContentBlock::text(text),
            Content::Block(block) => serde_json::from_value(block).map_err(internal)?,
        }];
        let mut result = if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
        result.structured_content = structured;
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let params = json!({ "cursor": request.and_then(|request| request.cursor) });
        let page: ListResourcesResult = self.resources(ResourceMethod::List, params, &context).await?;
        let mut result = ListResourcesResult::with_all_items(page.resources);
        (result.next_cursor, result.meta) = (page.next_cursor, page.meta);
        Ok(result.with_cache_scope(CacheScope::Private))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        self.require_resources()?;
        Ok(ListResourceTemplatesResult::with_all_items(Vec::new()).with_cache_scope(CacheScope::Private))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let params = json!({ "uri": request.uri });
        let read: ReadResourceResult = self.resources(ResourceMethod::Read, params, &context).await?;
        Ok(ReadResourceResult::new(read.contents).with_cache_scope(CacheScope::Private).into())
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
