//! The dashboard's server: on loopback only, behind a token, and only for its own page.

mod api;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use store::{problem, text};

#[derive(rust_embed::Embed)]
#[folder = "src/web/page"]
struct Page;

struct Site {
    root: PathBuf,
    port: u16,
    /// The first part of every path. Unlike a cookie, it is never sent to other servers on this machine.
    token: String,
}

pub fn serve(root: PathBuf, port: u16, open: bool) -> Result<()> {
    orchestrator::block_on(async {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await;
        let listener = listener.map_err(|error| {
            problem(format!("cannot listen on port {port}: {error}"), "leave out --port to take a free one")
        })?;
        let site = Arc::new(Site {
            root,
            port: listener.local_addr()?.port(),
            token: uuid::Uuid::new_v4().simple().to_string(),
        });
        let url = format!("http://127.0.0.1:{}/{}/", site.port, site.token);
        say!("{url}\nThe address holds a token; keep it to yourself. Ctrl-C stops the dashboard, not a run.");
        if open {
            let _ = open::that_detached(&url);
        }
        let routes = Router::new()
            .route("/{token}/", get(|| file("index.html".into())))
            .route("/{token}/{name}", get(|Path((_, name)): Path<(String, String)>| file(name)))
            .route("/{token}/api/do", post(act))
            .route("/{token}/api/{view}", get(view));
        Ok(axum::serve(listener, routes.layer(middleware::from_fn_with_state(site.clone(), guard)).with_state(site))
            .await?)
    })
}

async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let is_ours = |value: &HeaderValue, scheme: &str| {
        ["127.0.0.1", "localhost"].iter().any(|host| *value == format!("{scheme}{host}:{}", site.port))
    };
    let headers = request.headers();
    if !headers.get(header::HOST).is_some_and(|host| is_ours(host, ""))
        || headers.get(header::ORIGIN).is_some_and(|origin| !is_ours(origin, "http://"))
    {
        return (StatusCode::FORBIDDEN, "The dashboard answers only its own page.").into_response();
    }
    // Digests are compared, so the time that it takes says nothing about the token.
    if text::digest(request.uri().path().split('/').nth(1).unwrap_or_default()) != text::digest(&site.token) {
        return (StatusCode::UNAUTHORIZED, "Open the address that `nightloop ui` printed.").into_response();
    }
    let policy = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        ),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (policy, next.run(request).await).into_response()
}

async fn file(name: String) -> Response {
    match Page::get(&name) {
        Some(file) => ([(header::CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype()))], file.data)
            .into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn view(
    State(site): State<Arc<Site>>,
    Path((_, view)): Path<(String, String)>,
    Query(query): Query<api::Query>,
) -> Response {
    reply(move || api::view(&site.root, &view, query)).await
}

async fn act(State(site): State<Arc<Site>>, Json(action): Json<api::Action>) -> Response {
    reply(move || Ok(serde_json::json!({"message": api::act(&site.root, action)?}))).await
}

async fn reply(work: impl FnOnce() -> Result<serde_json::Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(value) => Json(value).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}")).into_response(),
    }
}
