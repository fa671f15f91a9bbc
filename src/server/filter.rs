//! The parameters by which every list of jobs is narrowed.

/// Declares a query that has those parameters, and then its own.
///
/// With `#[serde(flatten)]`, an error would name neither the parameter that is wrong nor those that exist.
macro_rules! filtered_query {
    (pub struct $name:ident { $($own:tt)* }) => {
        #[derive(serde::Deserialize, utoipa::IntoParams)]
        #[into_params(parameter_in = Query)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            #[param(schema_with = $crate::desk::view::one_of::<rienda_actors::job::State>, required = false)]
            state: Option<rienda_actors::job::State>,
            #[param(schema_with = $crate::desk::view::one_of::<rienda_actors::fault::Reason>, required = false)]
            #[serde(default, deserialize_with = "rienda_actors::fault::Reason::deserialize_known")]
            reason: Option<rienda_actors::fault::Reason>,
            task: Option<String>,
            thread: Option<String>,
            batch: Option<String>,
            /// A client lists only its own.
            client: Option<String>,
            $($own)*
        }

        impl $name {
            fn filter(&self) -> rienda_actors::store::Filter {
                rienda_actors::store::Filter {
                    state: self.state,
                    reason: self.reason,
                    task: self.task.clone(),
                    thread: self.thread.clone(),
                    batch: self.batch.clone(),
                    client: self.client.clone(),
                    ..Default::default()
                }
            }
        }
    };
}

pub(super) use filtered_query;
