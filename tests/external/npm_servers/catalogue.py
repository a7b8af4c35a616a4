"""The servers that are compared, with the calls that they get and what their APIs answer."""

from dataclasses import dataclass, field


@dataclass
class Server:
    package: str
    calls: list
    # The first is the one that gets the secret.
    origins: list = field(default_factory=list)
    # The answer to each request that starts with the key.
    routes: dict = field(default_factory=dict)
    # A token that Toolbay holds, with the keys that it has in a manifest.
    secret: dict | None = None
    # Variables that the server itself must hold, since it puts them into an address or a body.
    variables: dict = field(default_factory=dict)
    args: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    # What is in its folder, `/work`, if it has one.
    files: dict | None = None
    # A regular expression for what differs from one run to the next, under Node too.
    varying: str | None = None


def bearer(variable):
    return {"header": "Authorization", "prefix": "Bearer ", "env": variable}


def header(name, variable):
    return {"header": name, "env": variable}


DAY = "2026-01-02T03:04:05Z"
HIT = {"title": "Tides", "url": "https://site.test/tides", "description": "Über die Gezeiten 🌊"}
PAGE = """<!doctype html><title>Tides</title><h1>Tides &amp; moons</h1>
<p>High water is at <b>6:12</b>. See <a href="/tables">the tables</a>.</p><ul><li>Über<li>🌊</ul>"""

GITLAB_USER = {"username": "u", "id": 1, "name": "U", "avatar_url": "a", "web_url": "w"}
GITLAB_ISSUE = {
    **{"id": 9, "iid": 2, "project_id": 7, "title": "Bug", "description": "", "state": "opened"},
    **{"author": GITLAB_USER, "assignees": [], "labels": [], "milestone": None, "web_url": "w"},
    **{"created_at": DAY, "updated_at": DAY, "closed_at": None},
}
GITLAB_ROUTES = {"POST https://gitlab.com/api/v4/projects/7/issues": GITLAB_ISSUE}
CREATE_GITLAB_ISSUE = ("create_issue", {"project_id": "7", "title": "Bug in 🌊"})
BRAVE = {
    "origins": ["https://api.search.brave.com"],
    "secret": header("X-Subscription-Token", "BRAVE_API_KEY"),
    "routes": {"GET https://api.search.brave.com/res/v1/web/search": {"web": {"results": [HIT]}}},
    "calls": [("brave_web_search", {"query": "tides & moons"})],
}
FETCH = {
    "origins": ["https://site.test"],
    "routes": {"GET https://site.test/tides": PAGE, "GET https://site.test/json": HIT},
    "calls": [
        ("fetch_markdown", {"url": "https://site.test/tides"}),
        ("fetch_txt", {"url": "https://site.test/tides"}),
        ("fetch_json", {"url": "https://site.test/json"}),
    ],
}


def thought(number):
    counts = {"thoughtNumber": number, "totalThoughts": 3}
    return ("sequentialthinking", {"thought": "Hm.", "nextThoughtNeeded": True, **counts})


SERVERS = {
    "filesystem": Server(
        "@modelcontextprotocol/server-filesystem@2026.8.31",
        args=["/work"],
        files={"a.txt": "one\ntwo\nÜber\n", "dot.png": "not quite a picture"},
        calls=[
            ("read_text_file", {"path": "/work/a.txt", "tail": 2}),
            ("create_directory", {"path": "/work/new"}),
            ("write_file", {"path": "/work/new/b.txt", "content": "🌊"}),
            ("edit_file", {"path": "/work/a.txt", "edits": [{"oldText": "two", "newText": "2"}]}),
            ("move_file", {"source": "/work/a.txt", "destination": "/work/new/a.txt"}),
            ("read_multiple_files", {"paths": ["/work/new/a.txt", "/work/new/b.txt"]}),
            ("read_media_file", {"path": "/work/dot.png"}),
            ("directory_tree", {"path": "/work"}),
            ("search_files", {"path": "/work", "pattern": "**/*.txt"}),
            ("list_directory_with_sizes", {"path": "/work/new"}),
            ("read_text_file", {"path": "/work/missing.txt"}),
        ],
    ),
    "memory": Server(
        "@modelcontextprotocol/server-memory@2026.8.31",
        env={"MEMORY_FILE_PATH": "/work/memory.jsonl"},
        files={},
        calls=[
            (
                "create_entities",
                {"entities": [{"name": "Moon", "entityType": "body", "observations": ["round"]}]},
            ),
            ("search_nodes", {"query": "ROUND"}),
            ("delete_entities", {"entityNames": ["Moon"]}),
            ("read_graph", {}),
        ],
    ),
    "sequential-thinking": Server(
        "@modelcontextprotocol/server-sequential-thinking@2026.8.31",
        calls=[thought(1), thought(2), thought(3)],
    ),
    "everything": Server(
        "@modelcontextprotocol/server-everything@2026.8.31",
        calls=[
            ("echo", {"message": "🌊"}),
            ("get-sum", {"a": 0.1, "b": 0.2}),
            ("get-tiny-image", {}),
            ("get-annotated-message", {"messageType": "success", "includeImage": True}),
            ("get-resource-links", {"count": 2}),
            ("get-structured-content", {"location": "Chicago"}),
            ("trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
            ("toggle-subscriber-updates", {}),
            ("toggle-subscriber-updates", {}),
        ],
    ),
    "github": Server(
        "@modelcontextprotocol/server-github@2025.4.8",
        origins=["https://api.github.com"],
        secret=bearer("GITHUB_PERSONAL_ACCESS_TOKEN"),
        routes={
            "GET https://api.github.com/repos/o/r/issues": [{"number": 1, "title": "Über"}],
            "POST https://api.github.com/repos/o/r/issues": {"number": 2},
        },
        calls=[
            ("list_issues", {"owner": "o", "repo": "r", "state": "open"}),
            ("create_issue", {"owner": "o", "repo": "r", "title": "🌊"}),
            ("list_commits", {"owner": "o", "repo": "missing"}),
        ],
    ),
    "slack": Server(
        "@modelcontextprotocol/server-slack@2025.4.25",
        origins=["https://slack.com"],
        secret=bearer("SLACK_BOT_TOKEN"),
        env={"SLACK_TEAM_ID": "T1"},
        routes={
            "GET https://slack.com/api/conversations.list": {"ok": True, "channels": [{"id": "C"}]},
            "POST https://slack.com/api/chat.postMessage": {"ok": True, "ts": "1.2"},
        },
        calls=[
            ("slack_list_channels", {}),
            ("slack_post_message", {"channel_id": "C", "text": "🌊"}),
        ],
    ),
    "gitlab": Server(
        "@modelcontextprotocol/server-gitlab@2025.4.25",
        origins=["https://gitlab.com"],
        secret=bearer("GITLAB_PERSONAL_ACCESS_TOKEN"),
        routes=GITLAB_ROUTES,
        calls=[CREATE_GITLAB_ISSUE, ("search_repositories", {"search": "missing"})],
    ),
    "google-maps": Server(
        "@modelcontextprotocol/server-google-maps@0.6.2",
        origins=["https://maps.googleapis.com"],
        variables={"GOOGLE_MAPS_API_KEY": "maps-key"},
        routes={
            "GET https://maps.googleapis.com/maps/api/geocode/json": {
                "status": "OK",
                "results": [{"geometry": {"location": {"lat": 1.5, "lng": 2}}, "place_id": "p"}],
            }
        },
        calls=[("maps_geocode", {"address": "1 Harbour Road, Köln"})],
    ),
    "brave-search": Server("@modelcontextprotocol/server-brave-search@0.6.2", **BRAVE),
    "context7": Server(
        "@upstash/context7-mcp@4.7.1",
        origins=["https://context7.com"],
        secret=bearer("CONTEXT7_API_KEY"),
        routes={
            "GET https://context7.com/api/v2/libs/search": {"results": [{"id": "/a/b", **HIT}]},
            "GET https://context7.com/api/v2/context": "How to read a tide table.",
        },
        calls=[
            ("resolve-library-id", {"query": "tides", "libraryName": "b"}),
            ("query-docs", {"libraryId": "/a/b", "query": "tables"}),
        ],
    ),
    "notion": Server(
        "@notionhq/notion-mcp-server@2.5.2",
        origins=["https://api.notion.com"],
        secret=bearer("NOTION_TOKEN"),
        routes={
            "GET https://api.notion.com/v1/users/me": {"object": "user", "name": "Über"},
            "POST https://api.notion.com/v1/search": {"object": "list", "results": [HIT]},
        },
        calls=[("API-get-self", {}), ("API-post-search", {"query": "🌊"})],
    ),
    "tavily": Server(
        "tavily-mcp@0.2.22",
        origins=["https://api.tavily.com"],
        variables={"TAVILY_API_KEY": "tavily-key"},
        routes={"POST https://api.tavily.com/search": {"results": [{"content": "High", **HIT}]}},
        calls=[("tavily_search", {"query": "tides"})],
    ),
    "exa": Server(
        "exa-mcp-server@3.4.1",
        origins=["https://api.exa.ai"],
        secret=header("x-api-key", "EXA_API_KEY"),
        routes={"POST https://api.exa.ai/search": {"results": [{"text": "High", **HIT}]}},
        calls=[("web_search_exa", {"query": "tides"})],
    ),
    "firecrawl": Server(
        "firecrawl-mcp@3.22.2",
        origins=["https://api.firecrawl.dev"],
        secret=bearer("FIRECRAWL_API_KEY"),
        routes={
            "POST https://api.firecrawl.dev/v2/scrape": {
                "success": True,
                "data": {"markdown": "#"},
            },
            "POST https://api.firecrawl.dev/v2/map": {"success": True, "links": [HIT]},
        },
        calls=[
            ("firecrawl_scrape", {"url": "https://site.test/"}),
            ("firecrawl_map", {"url": "https://site.test/"}),
        ],
    ),
    "supabase": Server(
        "@supabase/mcp-server-supabase@0.13.0",
        origins=["https://api.supabase.com", "https://supabase.com"],
        secret=bearer("SUPABASE_ACCESS_TOKEN"),
        routes={
            "GET https://supabase.com/docs/api/graphql": {
                "data": {"schema": "type Query { schema: String! }"}
            },
            "GET https://api.supabase.com/v1/organizations": [
                {"id": "o", "slug": "o", "name": "O"}
            ],
            "POST https://api.supabase.com/v1/projects/p/database/query": [{"sum": 3}],
        },
        calls=[
            ("list_organizations", {}),
            ("execute_sql", {"project_id": "p", "query": "select 1 + 2 as sum"}),
        ],
        varying=r"untrusted-data-[0-9a-f-]+",
    ),
    "searxng": Server(
        "mcp-searxng@1.16.0",
        origins=["https://search.test", "https://site.test"],
        env={"SEARXNG_URL": "https://search.test"},
        routes={
            "GET https://search.test/search": {"results": [{"content": "High", "score": 1, **HIT}]},
            "GET https://site.test/tides": PAGE,
        },
        calls=[
            ("searxng_web_search", {"query": "tides"}),
            ("web_url_read", {"url": "https://site.test/tides"}),
        ],
    ),
    "airtable": Server(
        "airtable-mcp-server@1.14.0",
        origins=["https://api.airtable.com"],
        secret=bearer("AIRTABLE_API_KEY"),
        routes={
            "GET https://api.airtable.com/v0/b/t": {"records": [{"id": "r", "fields": HIT}]},
            "POST https://api.airtable.com/v0/b/t": {"id": "s", "fields": HIT},
        },
        calls=[
            ("list_records", {"baseId": "b", "tableId": "t"}),
            ("create_record", {"baseId": "b", "tableId": "t", "fields": HIT}),
        ],
    ),
    "brave": Server("@brave/brave-search-mcp-server@2.1.4", **BRAVE),
    "chart": Server(
        "@antv/mcp-server-chart@0.9.10",
        origins=["https://antv-studio.alipay.com"],
        routes={"POST https://antv-studio.alipay.com/": {"success": True, "resultObj": HIT["url"]}},
        calls=[("generate_bar_chart", {"data": [{"category": "ebb", "value": 2}]})],
    ),
    "fetch": Server("mcp-fetch-server@1.1.2", **FETCH),
    "figma": Server(
        "figma-developer-mcp@0.13.2",
        args=["--stdio", "--no-telemetry"],
        files={},
        origins=["https://api.figma.com"],
        secret=header("X-Figma-Token", "FIGMA_API_KEY"),
        routes={
            "GET https://api.figma.com/v1/files/k": {
                **{"name": "Design", "components": {}, "componentSets": {}, "styles": {}},
                "document": {"children": [{"id": "1:1", "name": "Page", "type": "CANVAS"}]},
            }
        },
        calls=[("get_figma_data", {"fileKey": "k"})],
    ),
    "gitlab-zereight": Server(
        "@zereight/mcp-gitlab@3.5.3",
        origins=["https://gitlab.com"],
        secret=bearer("GITLAB_PERSONAL_ACCESS_TOKEN"),
        routes=GITLAB_ROUTES,
        calls=[CREATE_GITLAB_ISSUE],
    ),
    "hubspot": Server(
        "@hubspot/mcp-server@0.4.0",
        origins=["https://api.hubspot.com"],
        secret=bearer("PRIVATE_APP_ACCESS_TOKEN"),
        routes={
            "GET https://api.hubspot.com/crm/v3/objects/deals": {
                "results": [{"id": "1", "properties": HIT}]
            }
        },
        calls=[("hubspot-list-objects", {"objectType": "deals"})],
    ),
    "jira": Server(
        "@aashari/mcp-server-atlassian-jira@3.3.0",
        origins=["https://acme.atlassian.net"],
        env={"ATLASSIAN_SITE_NAME": "acme", "ATLASSIAN_USER_EMAIL": "u@acme.test"},
        variables={"ATLASSIAN_API_TOKEN": "jira-key"},
        routes={"GET https://acme.atlassian.net/rest/api/3/project": [HIT, HIT]},
        calls=[("jira_get", {"path": "/rest/api/3/project", "jq": "[].title"})],
    ),
    "mapbox": Server(
        "@mapbox/mcp-server@0.2.0",
        origins=["https://api.mapbox.com"],
        variables={"MAPBOX_ACCESS_TOKEN": "pk.a.b"},
        routes={
            "GET https://api.mapbox.com/search/geocode": {
                "type": "FeatureCollection",
                "features": [
                    {"properties": {"name": "Köln"}, "geometry": {"coordinates": [7, 51]}}
                ],
            }
        },
        calls=[("ForwardGeocodeTool", {"q": "Köln"})],
    ),
    "obsidian": Server(
        "mcp-obsidian@1.0.0",
        args=["/work"],
        files={"tides.md": "# Tides\n"},
        calls=[("search_notes", {"query": "tid"}), ("read_notes", {"paths": ["tides.md"]})],
    ),
    "perplexity": Server(
        "@perplexity-ai/mcp-server@1.2.1",
        origins=["https://api.perplexity.ai"],
        secret=bearer("PERPLEXITY_API_KEY"),
        routes={"POST https://api.perplexity.ai/search": {"results": [{"snippet": "High", **HIT}]}},
        calls=[("perplexity_search", {"query": "tides"})],
    ),
    "sentry": Server(
        "@sentry/mcp-server@0.36.0",
        origins=["https://sentry.io"],
        secret=bearer("SENTRY_ACCESS_TOKEN"),
        routes={"GET https://sentry.io/api/0/auth/": {"id": 1, "name": "U", "email": "u@a.test"}},
        calls=[("whoami", {})],
    ),
    "time": Server(
        "time-mcp@1.0.6",
        calls=[
            ("days_in_month", {"date": "2028-02-10"}),
            ("get_week_year", {"date": "2026-12-29"}),
            (
                "convert_time",
                {
                    "time": "2026-07-01 12:00:00",
                    "sourceTimezone": "Europe/Berlin",
                    "targetTimezone": "America/New_York",
                },
            ),
        ],
    ),
}

# These are compared in every run, and the others only with `--long`.
QUICK = ["filesystem", "memory", "sequential-thinking", "everything", "github", "gitlab", "tavily"]
