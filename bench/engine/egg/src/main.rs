//! egg's side of the race: `egg_race WORKLOAD` does what `engine_race WORKLOAD` does.
//!
//! egg is set up as its manual advises for speed: a `define_language!` enum with fixed arities, no
//! explanations, and no analysis unless the workload folds constants.

use std::time::Duration;

use egg::{
    define_language, merge_option, Analysis, DidMerge, EGraph, Id, Pattern, RecExpr, Rewrite,
    Runner, SimpleScheduler, Symbol,
};

define_language! {
    enum Math {
        "+" = Add([Id; 2]),
        "-" = Sub([Id; 2]),
        "*" = Mul([Id; 2]),
        "/" = Div([Id; 2]),
        "pow" = Pow([Id; 2]),
        "d" = Derivative([Id; 2]),
        "i" = Integral([Id; 2]),
        "ln" = Ln(Id),
        "sin" = Sin(Id),
        "cos" = Cos(Id),
        "and" = And([Id; 2]),
        "or" = Or([Id; 2]),
        "xor" = Xor([Id; 2]),
        "not" = Not(Id),
        Integer(i32),
        Symbol(Symbol),
    }
}

#[derive(Default)]
struct ConstantFolding;

impl Analysis<Math> for ConstantFolding {
    type Data = Option<i32>;

    fn make(egraph: &mut EGraph<Math, Self>, node: &Math, _: Id) -> Self::Data {
        let value = |id: &Id| egraph[*id].data;
        match node {
            Math::Integer(n) => Some(*n),
            Math::Add([a, b]) => value(a)?.checked_add(value(b)?),
            Math::Sub([a, b]) => value(a)?.checked_sub(value(b)?),
            Math::Mul([a, b]) => value(a)?.checked_mul(value(b)?),
            _ => None,
        }
    }

    fn merge(&mut self, into: &mut Self::Data, from: Self::Data) -> DidMerge {
        merge_option(into, from, |_, _| DidMerge(false, false))
    }

    fn modify(egraph: &mut EGraph<Math, Self>, id: Id) {
        if let Some(value) = egraph[id].data {
            let literal = egraph.add(Math::Integer(value));
            egraph.union(id, literal);
        }
    }
}

fn values<'a>(workload: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    workload
        .lines()
        .filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
}

fn parse_rule<A: Analysis<Math> + 'static>(line: &str) -> Rewrite<Math, A> {
    let (name, sides) = line.split_once(": ").expect("a rule has a name");
    let (left, right) = sides.split_once(" => ").expect("a rule has two sides");
    let pattern = |text: &str| text.parse::<Pattern<Math>>().expect("a pattern");
    Rewrite::new(name, pattern(left), pattern(right)).expect("bound variables")
}

fn race<A: Analysis<Math> + Default + 'static>(workload: &str) {
    let rules: Vec<Rewrite<Math, A>> = values(workload, "rule").map(parse_rule).collect();
    let iterations = values(workload, "iterations").next().expect("iterations");
    let mut runner = Runner::<Math, A>::default()
        .with_scheduler(SimpleScheduler)
        .with_iter_limit(iterations.parse().expect("a count"))
        .with_node_limit(usize::MAX)
        .with_time_limit(Duration::MAX);
    for term in values(workload, "term") {
        runner = runner.with_expr(&term.parse::<RecExpr<Math>>().expect("a term"));
    }
    let runner = runner.run(&rules);
    let classes = runner.egraph.number_of_classes();
    let nodes = runner.egraph.total_number_of_nodes();
    println!("{{\"classes\": {classes}, \"nodes\": {nodes}}}");
    // Freeing the e-graph is not part of the race.
    std::mem::forget(runner);
}

fn main() {
    let path = std::env::args().nth(1).expect("usage: egg_race WORKLOAD");
    let workload = std::fs::read_to_string(path).expect("a readable workload");
    if values(&workload, "analysis").any(|name| name == "constants") {
        race::<ConstantFolding>(&workload);
    } else {
        race::<()>(&workload);
    }
}
