//! An MCP server with a native function and no sandbox: the most that the protocol allows.

use std::process::Command;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt as _};

pub(crate) const SWITCH: &str = "--native-server";

pub(crate) fn command() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(SWITCH);
    command
}

struct Adder;

impl ServerHandler for Adder {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let sum: f64 = request
            .arguments
            .iter()
            .flatten()
            .filter_map(|(_, term)| term.as_f64())
            .sum();
        Ok(CallToolResult::success(vec![ContentBlock::text(sum.to_string())]).into())
    }
}

#[tokio::main]
pub(crate) async fn serve() {
    Adder
        .serve(rmcp::transport::stdio_pipes())
        .await
        .unwrap()
        .waiting()
        .await
        .unwrap();
}
