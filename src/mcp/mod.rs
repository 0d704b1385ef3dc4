//! The MCP server. This file is the only one that knows rmcp; `day` and `night` hold the tools.

mod day;
mod night;

use std::sync::Arc;

use anyhow::Result;
use orchestrator::agent::desk;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};
use store::{problem, text};

const REPLY_BYTES: usize = 12_000;

/// Claude Code's id for the tool call, by which the hook's conversation is found.
type Caller = Option<String>;

struct Tool {
    name: &'static str,
    about: &'static str,
    schema: Value,
    call: Box<dyn Fn(Value, Caller) -> Result<String> + Send + Sync>,
}

fn tool<A: serde::de::DeserializeOwned + schemars::JsonSchema + 'static>(
    name: &'static str,
    about: &'static str,
    call: fn(A, Caller) -> Result<String>,
) -> Tool {
    let parse = move |arguments: Value| {
        serde_path_to_error::deserialize(arguments)
            .map_err(|error| problem(error.to_string(), format!("call `{name}` again as its schema says")))
    };
    Tool {
        name,
        about,
        schema: prompts::schema::<A>(),
        call: Box::new(move |arguments, caller| call(parse(arguments)?, caller)),
    }
}

impl Tool {
    fn serve(&self, arguments: Map<String, Value>, caller: Caller) -> Result<String> {
        let known = self.schema["properties"].as_object().into_iter().flat_map(Map::keys);
        match arguments.keys().find(|name| self.schema["properties"].get(name).is_none()) {
            Some(name) => Err(problem(
                format!("`{}` has no argument `{name}`; nothing was done", self.name),
                format!("it takes: {}", text::list(known)),
            )),
            None => (self.call)(arguments.into(), caller),
        }
    }
}

struct Server(Arc<Vec<Tool>>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("nightloop", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &Tool| {
            rmcp::model::Tool::new(tool.name, tool.about, tool.schema.as_object().cloned().unwrap_or_default())
        };
        Ok(ListToolsResult::with_all_items(self.0.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tools, caller) =
            (self.0.clone(), context.meta.get("claudecode/toolUseId").and_then(Value::as_str).map(String::from));
        let call = move || match tools.iter().find(|tool| tool.name == request.name) {
            Some(tool) => tool.serve(request.arguments.unwrap_or_default(), caller),
            None => Err(problem(
                format!("there is no tool `{}`", request.name),
                format!("use one of: {}", text::list(tools.iter().map(|tool| tool.name))),
            )),
        };
        let content = |reply: &str| vec![ContentBlock::text(text::clip(reply, REPLY_BYTES))];
        Ok(match tokio::task::spawn_blocking(call).await.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(reply) => CallToolResult::success(content(&reply)),
            Err(error) => CallToolResult::error(content(&format!("{error:#}"))),
        }
        .into())
    }
}

pub fn serve() -> Result<()> {
    // A night agent that starts this program by hand gets no more than its role allows.
    let tools = if std::env::var_os(desk::ADDRESS).or(std::env::var_os("NIGHTLOOP_ROLE")).is_some() {
        night::tools()
    } else {
        day::tools()
    };
    orchestrator::block_on(async {
        Ok(Server(tools.into()).serve(rmcp::transport::stdio()).await?.waiting().await.map(drop)?)
    })
}
