"""Running MCP servers from npm, under Node and under Toolbay, against mocks of their APIs."""
