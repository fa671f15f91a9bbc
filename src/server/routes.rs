//! Every route, and who may call it. `docs/http-api.md` has the same table, and a test walks it.

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, any, get, post};
use axum::{Json, Router};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use super::access::{Access, Entrance, admit};
use super::{
    batches, browse, console, decide, events, files, follow, hooks, jobs, live, mcp, observe, operate, programs,
    session, signals,
};
use crate::host::Host;

fn table() -> Table {
    use Access::*;
    Table::default()
        .plain(Anyone, "/healthz", get(operate::health))
        .plain(Anyone, "/hooks/{name}", post(hooks::receive).get(hooks::handshake))
        .plain(Anyone, "/v1/streams/{id}/{seal}", get(live::watch_by_link))
        .plain(Anyone, "/decide/{link}", get(decide::show).post(decide::decide))
        .plain(Anyone, "/console", get(console::redirect))
        .plain(Anyone, "/console/", get(console::file))
        .plain(Anyone, "/console/{*file}", get(console::file))
        .plain(Anyone, "/v1/session", get(session::read).post(session::sign_in).delete(session::sign_out))
        .plain(Key, "/gateway/{*path}", any(crate::gateway::handle))
        .plain(Key, "/v1/call", post(programs::call))
        .plain(Key, "/v1/once", post(programs::once))
        .plain(Key, "/v1/wait", post(programs::wait))
        .plain(Key, "/v1/history", get(programs::history))
        .documented(Client, routes!(jobs::submit, jobs::list))
        .documented(Client, routes!(files::upload))
        .documented(Client, routes!(files::download))
        .documented(Owner, routes!(jobs::read))
        .documented(Owner, routes!(jobs::wait))
        .documented(Owner, routes!(live::watch))
        .documented(Owner, routes!(jobs::cancel))
        .documented(Client, routes!(events::stream))
        .documented(Client, routes!(signals::send))
        .documented(Client, routes!(signals::thread))
        .documented(Client, routes!(signals::reset))
        .document(Client, "/openapi.json")
        .plain(Client, "/v1/tasks", get(browse::tasks))
        .plain(Client, "/mcp", post(mcp::handle))
        .plain(Overseer, "/metrics", get(observe::metrics))
        .plain(Operator, "/v1/status", get(operate::status))
        .plain(Operator, "/v1/report", get(observe::report))
        .plain(Operator, "/v1/costs", get(observe::costs))
        .plain(Operator, "/v1/search", get(browse::search))
        .plain(Operator, "/v1/threads", get(browse::threads))
        .plain(Operator, "/v1/inbox", get(browse::inbox))
        .plain(Operator, "/v1/dead", get(browse::dead))
        .plain(Operator, "/v1/reload", post(operate::reload))
        .plain(Operator, "/v1/providers/{name}/{action}", post(operate::provider))
        .plain(Operator, "/v1/jobs/{id}/commands", post(operate::command))
        .plain(Operator, "/v1/commands", post(operate::commands))
        .plain(Operator, "/v1/erase", post(operate::erase))
        .plain(Operator, "/v1/drain", post(operate::drain))
        .plain(Operator, "/v1/backup", get(operate::backup))
        .plain(Operator, "/v1/batches", post(batches::submit).get(batches::list))
        .plain(Operator, "/v1/batches/close", post(batches::close).get(batches::read_the_one_named_close))
        .plain(Operator, "/v1/batches/{name}", get(batches::read))
        .plain(Operator, "/v1/batches/{name}/sheet", get(batches::download))
        .plain(Operator, "/v1/definitions", post(batches::definitions))
        .plain(Operator, "/v1/follow", post(follow::stream))
        .plain(Socket, "/v1/console", post(session::link))
}

pub fn router(host: &Arc<Host>, entrance: Entrance) -> Router<Arc<Host>> {
    let served =
        table().routes.into_iter().filter(|(access, ..)| entrance != Entrance::Programs || *access == Access::Key);
    served.fold(Router::new(), |router, (access, path, handler)| match access {
        Access::Anyone | Access::Key => router.route(&path, handler),
        _ => router.route(&path, handler.route_layer(from_fn_with_state((host.clone(), entrance, access), admit))),
    })
}

#[derive(OpenApi)]
#[openapi(info(title = "Rienda", description = "Submits and follows jobs."), security(("token" = [])))]
struct Document;

struct Table {
    routes: Vec<(Access, String, MethodRouter<Arc<Host>>)>,
    /// This router is never served, and only gathers the OpenAPI document.
    documented: OpenApiRouter<Arc<Host>>,
}

impl Default for Table {
    fn default() -> Self {
        Self { routes: Vec::new(), documented: OpenApiRouter::with_openapi(Document::openapi()) }
    }
}

impl Table {
    fn plain(mut self, access: Access, path: &str, handler: MethodRouter<Arc<Host>>) -> Self {
        self.routes.push((access, path.to_owned(), handler));
        self
    }

    fn documented(mut self, access: Access, route: UtoipaMethodRouter<Arc<Host>>) -> Self {
        let (_, described, handler) = &route;
        self.routes.extend(described.paths.keys().map(|path| (access, path.clone(), handler.clone())));
        Self { documented: self.documented.routes(route), ..self }
    }

    /// Serves the OpenAPI document of the routes that were added before this call.
    fn document(mut self, access: Access, path: &str) -> Self {
        let mut document = std::mem::take(&mut self.documented).into_openapi();
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", bearer);
        self.plain(access, path, get(async move || Json(document)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_manual_says_who_may_call_each_route() {
        let (_, table) = include_str!("../../docs/http-api.md").split_once("| Access |").unwrap();
        let rows =
            table.lines().skip(2).take_while(|line| line.starts_with('|')).map(|row| Vec::from_iter(row.split('|')));
        let stated = rows
            .flat_map(|row| row[3].split('`').skip(1).step_by(2).map(move |path| format!("{} {path}", row[1].trim())));
        let served = super::table().routes.into_iter().map(|(access, path, _)| format!("{access:?} {path}"));
        assert_eq!(BTreeSet::from_iter(stated), BTreeSet::from_iter(served));
    }
}
