//! Where a job's allocations are, and what follows from that: distinct hosts and properties, and spreads.

use std::collections::BTreeMap;

use troupe_model::job::{Constraint, Job, Operator, Spread, TaskGroup};

use crate::cluster::{Cluster, Slot};
use crate::matching::{Traits, constraints, resolve, spreads};

/// How many of a job's allocations each group has on each node, counting the plan so far.
#[derive(Default)]
pub(crate) struct Presence<'a>(BTreeMap<(Slot, &'a str), u32>);

impl<'a> Presence<'a> {
    pub fn shift(&mut self, slot: Slot, group: &'a str, by: i32) {
        let count = self.0.entry((slot, group)).or_default();
        *count = count.saturating_add_signed(by);
    }

    pub fn of_group(&self, slot: Slot, group: &str) -> u32 {
        self.on(slot).find(|&(name, _)| name == group).map_or(0, |(_, count)| count)
    }

    fn on(&self, slot: Slot) -> impl Iterator<Item = (&'a str, u32)> {
        let from = self.0.range((slot, "")..);
        from.take_while(move |((at, _), _)| *at == slot).map(|(&(_, group), &count)| (group, count))
    }
}

/// Whose allocations count.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Job,
    Group,
}

enum Rule<'a> {
    AtMost(u32),
    /// `share` is its part of the weight of all the group's spreads.
    Spread {
        spread: &'a Spread,
        share: f64,
    },
}

/// A node attribute over whose values allocations are counted.
struct Property<'a> {
    attribute: &'a str,
    scope: Scope,
    rule: Rule<'a>,
    numbers: BTreeMap<String, usize>,
    /// By the value's number.
    values: Vec<Tally>,
}

struct Tally {
    count: u32,
    /// How many a spread wants there.
    target: Option<f64>,
}

/// The number of a node's value for each property, if it has one.
pub(super) type Values = Vec<Option<usize>>;

/// The rules on how one group's allocations are laid out, and the counts that they need.
pub(super) struct Layout<'a> {
    group: &'a TaskGroup,
    distinct_hosts: Option<Scope>,
    properties: Vec<Property<'a>>,
}

impl<'a> Layout<'a> {
    pub fn new(job: &'a Job, group: &'a TaskGroup, presence: &Presence, cluster: &Cluster) -> Self {
        let scope = |position| if position < job.constraints.len() { Scope::Job } else { Scope::Group };
        let mut layout = Self { group, distinct_hosts: None, properties: Vec::new() };
        for (position, Constraint { attribute, operator, value }) in constraints(job, group).enumerate() {
            match operator {
                Operator::DistinctHosts if value != "false" => _ = layout.distinct_hosts.get_or_insert(scope(position)),
                Operator::DistinctProperty => {
                    layout.add(attribute, scope(position), Rule::AtMost(value.parse().unwrap_or(1)))
                }
                _ => {}
            }
        }
        let total: f64 = spreads(job, group).map(|spread| f64::from(spread.weight)).sum();
        for spread in spreads(job, group) {
            layout.add(
                &spread.attribute,
                Scope::Group,
                Rule::Spread { spread, share: f64::from(spread.weight) / total },
            );
        }
        if !layout.properties.is_empty() {
            for (&(slot, name), &count) in &presence.0 {
                layout.count(slot, name == group.name, count.cast_signed(), cluster);
            }
        }
        layout
    }

    fn add(&mut self, attribute: &'a str, scope: Scope, rule: Rule<'a>) {
        self.properties.push(Property { attribute, scope, rule, numbers: BTreeMap::new(), values: Vec::new() });
    }

    pub fn values_of(&mut self, traits: &Traits) -> Values {
        let properties = self.properties.iter_mut().zip(&traits.values);
        properties.map(|(property, value)| Some(property.number(value.as_ref()?, self.group.count))).collect()
    }

    /// Notes allocations of the job that came to a node or left it.
    pub fn count(&mut self, slot: Slot, of_this_group: bool, by: i32, cluster: &Cluster) {
        for (number, property) in self.values_on(slot, cluster).into_iter().zip(&mut self.properties) {
            if let Some(number) = number.filter(|_| of_this_group || property.scope == Scope::Job) {
                let value = &mut property.values[number];
                value.count = value.count.saturating_add_signed(by);
            }
        }
    }

    fn values_on(&mut self, slot: Slot, cluster: &Cluster) -> Values {
        let (node, total) = (&cluster[slot].node.info, self.group.count);
        self.properties.iter_mut().map(|it| Some(it.number(&resolve(it.attribute, node)?, total))).collect()
    }

    pub fn is_host_taken(&self, slot: Slot, presence: &Presence) -> bool {
        let counts = |(name, count)| count > 0 && (self.distinct_hosts == Some(Scope::Job) || name == self.group.name);
        self.distinct_hosts.is_some() && presence.on(slot).any(counts)
    }

    /// The attribute of a `distinct_property` that rules out nodes with these values.
    pub fn forbids(&self, values: &[Option<usize>]) -> Option<&'a str> {
        self.properties.iter().zip(values).find_map(|(property, number)| match property.rule {
            Rule::AtMost(most) if number.is_none_or(|it| property.values[it].count >= most) => Some(property.attribute),
            _ => None,
        })
    }

    /// How much the spreads want one more allocation on a node with these values.
    pub fn pull(&self, values: &[Option<usize>]) -> f64 {
        let pull = |(property, number): (&Property, &Option<usize>)| {
            let Rule::Spread { spread, share } = property.rule else { return 0.0 };
            let value = number.map(|number| &property.values[number]);
            share
                * match value.map(|value| (f64::from(value.count), value.target)) {
                    Some((count, Some(target))) => (target - count - 1.0) / target,
                    Some((count, None)) if spread.targets.is_empty() => -count,
                    None if spread.targets.is_empty() => -f64::from(self.group.count),
                    _ => -1.0,
                }
        };
        self.properties.iter().zip(values).map(pull).sum()
    }
}

impl Property<'_> {
    fn number(&mut self, value: &str, total: u32) -> usize {
        let mut percent = None;
        let mut name = value;
        if let Rule::Spread { spread, .. } = self.rule
            && !spread.targets.is_empty()
        {
            // The values that no target names share what the targets leave over.
            let named = |name| spread.targets.iter().find(|target| target.value == name).map(|target| target.percent);
            let left_over = 100_u32.saturating_sub(spread.targets.iter().map(|target| target.percent).sum());
            name = if named(value).is_some() { value } else { "*" };
            percent = named(name).or(Some(left_over)).filter(|&percent| percent > 0);
        }
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        self.values.push(Tally { count: 0, target: percent.map(|it| f64::from(it) * f64::from(total.max(1)) / 100.0) });
        self.numbers.insert(name.to_owned(), self.values.len() - 1);
        self.values.len() - 1
    }
}
