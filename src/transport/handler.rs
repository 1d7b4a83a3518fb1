//! The gateway as an rmcp server, for the requests that are not calls: the handshake, discovery, lists and ping.
//!
//! It has no `call_tool` on purpose. Should a call ever reach rmcp, it is refused and nothing runs.

use std::sync::Arc;

use rmcp::model::{
    CacheScope, DiscoverResult, ErrorCode, Implementation, InitializeResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ReadResourceRequestParams,
    ReadResourceResponse, ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::base::caller::Caller;
use crate::gateway::Core;

pub(super) struct Handler {
    core: Arc<Core>,
    /// Whether a handshake leads to a stream on which the server can send notifications.
    has_stream: bool,
}

impl Handler {
    pub(super) fn new(core: &Arc<Core>, has_stream: bool) -> Self {
        Self {
            core: Arc::clone(core),
            has_stream,
        }
    }

    fn describe(&self, announces_tool_changes: bool) -> InitializeResult {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        if let Some(tools) = &mut capabilities.tools {
            tools.list_changed = announces_tool_changes.then_some(true);
        }
        capabilities.resources = self.core.has_resources().then(Default::default);
        InitializeResult::new(capabilities)
            .with_server_info(Implementation::new(self.core.name(), env!("CARGO_PKG_VERSION")))
            .with_instructions(self.core.instructions())
    }
}

/// The caller that the transport attached to the request.
fn caller(context: &RequestContext<RoleServer>) -> Result<&Arc<Caller>, ErrorData> {
    let over_http = || context.extensions.get::<axum::http::request::Parts>()?.extensions.get();
    let caller = context.extensions.get().or_else(over_http);
    caller.ok_or_else(|| ErrorData::internal_error("the caller is unknown", None))
}

fn no_resources() -> ErrorData {
    let message = "This server has no resources. They come with the markdown set (--path DIR).";
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        self.describe(self.has_stream)
    }

    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        // A client without a handshake opens its own stream, by subscribing.
        let result = DiscoverResult::from_server_info(ProtocolVersion::KNOWN_VERSIONS.to_vec(), self.describe(true));
        // The instructions name the roots, which a shared cache should not hand to strangers.
        Ok(result.with_cache_scope(CacheScope::Private))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.core.tools(caller(&context)?);
        Ok(ListToolsResult::with_all_items(tools).with_cache_scope(CacheScope::Private))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        if !self.core.has_resources() {
            return Err(no_resources());
        }
        Ok(ListResourceTemplatesResult::with_all_items(Vec::new()).with_cache_scope(CacheScope::Private))
    }

    /// On a server that has resources, this request is a call and does not come here.
    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Err(no_resources())
    }

    /// On a server that has resources, this request is a call and does not come here.
    async fn read_resource(
        &self,
        _: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        Err(no_resources())
    }
}
