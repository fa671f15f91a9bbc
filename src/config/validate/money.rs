//! The rules of clients, and that every budget can be kept.

use std::collections::BTreeSet;

use rienda_actors::definition::Agent;
use rienda_actors::extent;
use rienda_actors::money::Budget;
use rienda_actors::price::PriceList;

use super::Check;
use crate::config::file::{ALL, Client, Named};
use crate::config::problem::Place;

impl Check<'_> {
    pub(super) fn client(&mut self, place: &Place, name: &str, client: &Client) {
        let file = self.file;
        for (index, task) in client.tasks.listed().iter().enumerate().filter(|(_, task)| *task != ALL) {
            self.known(place.at("tasks").at(index), "task", task, file.task_names());
        }
        for (index, provider) in client.providers.listed().iter().enumerate().filter(|(_, it)| *it != ALL) {
            self.known(place.at("providers").at(index), "provider", provider, file.providers.keys());
        }
        let needs_port = client.token.is_some() && file.daemon.listen.is_none();
        self.require(!needs_port, place.at("token"), "a client's token needs `listen` under [daemon]");
        let hooks = file.webhooks.values().map(|it| &it.client).chain(file.schedules.values().map(|it| &it.client));
        let is_used = client.token.is_some() || hooks.flatten().any(|it| it == name);
        self.require(is_used, place.clone(), "nothing can act as this client; give it a `token`");
    }

    /// Checks the `client` of a webhook or a schedule.
    pub(super) fn acts_as(&mut self, place: &Place, client: Option<&String>) {
        client.into_iter().for_each(|name| self.known(place.at("client"), "client", name, self.file.clients.keys()));
    }

    pub(super) fn budgets(&mut self, prices: &Named<PriceList>) {
        let (file, budgets) = (self.file, self.file.budgets());
        for (table, name, budget) in file.each_budget() {
            let message = "this budget limits nothing; set `day` or `month`";
            self.require(budget != Budget::default(), Place::of(table).at(name).at("budget"), message);
        }
        for (name, provider) in file.providers.iter().filter(|(_, it)| it.budget.is_some()) {
            let has_prices = provider.prices.is_some() || prices.get(name).is_some_and(|it| !it.own.is_empty());
            let is_asked = file.agents.values().flat_map(Agent::models).any(|model| model.provider() == name);
            let message = "a budget needs prices. Here add\nprices = \"prices.json\"   # in LiteLLM's format\nor\n\
                models.MODEL.price = { input = 3.0, output = 15.0 }   # yours, for a million tokens";
            self.require(has_prices || is_asked, Place::of("providers").at(name).at("budget"), message);
        }

        let mut owners: Vec<_> = budgets.tasks.keys().map(|task| (format!("`{task}`"), vec![task])).collect();
        for name in budgets.clients.keys() {
            let hooks = file.webhooks.values().map(|it| (&it.client, it.run.as_ref()));
            let acting = hooks.chain(file.schedules.values().map(|it| (&it.client, Some(&it.run))));
            let run = acting.filter(|(client, _)| client.as_ref() == Some(name)).filter_map(|(_, task)| task);
            let granted = file.task_names().filter(|task| file.clients[name].tasks.covers(task));
            owners.push((format!("the client `{name}`"), granted.chain(run).collect()));
        }
        let owners: Vec<_> = owners.into_iter().map(|(owner, tasks)| (owner, self.reach(tasks))).collect();
        for (name, agent) in &file.agents {
            for model in agent.models() {
                let of_provider =
                    budgets.providers.contains_key(model.provider()).then(|| format!("`{}`", model.provider()));
                let of_task = owners.iter().find(|(_, reach)| reach.contains(name)).map(|(owner, _)| owner.clone());
                if let Some((owner, prices)) = of_task.or(of_provider).zip(prices.get(model.provider()))
                    && let Err(why) = extent::check_agent(agent, model, prices)
                {
                    self.require(
                        false,
                        Place::of("agents").at(name),
                        format!("`{name}` is under the budget of {owner}, and {why}"),
                    );
                }
            }
        }
    }

    /// These tasks, and all that they may run.
    fn reach<'a>(&'a self, mut tasks: Vec<&'a String>) -> BTreeSet<String> {
        let mut reached = BTreeSet::new();
        while let Some(task) = tasks.pop() {
            if reached.insert(task.clone()) {
                let steps = self.file.workflows.get(task).into_iter().flat_map(|workflow| &workflow.steps);
                let offered = self.file.agents.get(task).map(|it| &it.tools);
                let offered = offered.or(self.file.programs.get(task).map(|it| &it.tools));
                let tools = offered.into_iter().flatten().chain(steps.clone().filter_map(|step| step.tool.as_ref()));
                let children = tools.filter_map(|tool| self.file.tools.get(tool)?.task.as_ref());
                tasks.extend(steps.filter_map(|step| step.agent.as_ref()).chain(children));
            }
        }
        reached
    }
}
