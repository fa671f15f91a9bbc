//! A template as MiniJinja's instructions, which is the one place where its operators can be reached.

use std::collections::BTreeMap;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::Scope;
use super::operands::{self, Operation, Site, Source};

pub struct Program<'source>(Vec<Instruction<'source>>);

impl<'source> Program<'source> {
    pub fn of_template(environment: &Environment<'source>, source: &'source str) -> Result<Self, Error> {
        let tree = machinery::parse(source, "", environment.syntax().clone())?;
        Ok(Self::compile(source, |generator| generator.compile_stmt(&tree)))
    }

    pub fn of_expression(source: &'source str) -> Result<Self, Error> {
        let tree = machinery::parse_expr(source)?;
        Ok(Self::compile(source, |generator| generator.compile_expr(&tree)))
    }

    fn compile(source: &'source str, generate: impl FnOnce(&mut CodeGenerator<'source>)) -> Self {
        let mut generator = CodeGenerator::new("", source);
        generate(&mut generator);
        let (instructions, _) = generator.finish();
        Self((0..).map_while(|index| instructions.get(index).cloned()).collect())
    }

    /// Returns what it wrote, and an expression's value.
    pub fn run(&self, environment: &Environment, source: Source, scope: &Scope) -> Result<(String, Value), Error> {
        let (instructions, blocks, mut text) = (self.with_operands_read(source), BTreeMap::new(), String::new());
        let output = &mut machinery::make_string_output(&mut text);
        let (value, _) = machinery::eval(environment, &instructions, scope.root(), &blocks, output, AutoEscape::None)?;
        Ok((text, value.unwrap_or_default()))
    }

    pub fn computes(&self) -> bool {
        self.0.iter().any(|it| {
            operation(it).is_some() || matches!(it, Instruction::ApplyFilter(..) | Instruction::PerformTest(..))
        })
    }

    /// Before each operation, its operands pass through [`operands::read`].
    fn with_operands_read(&self, source: Source) -> Instructions<'source> {
        use Instruction::*;
        let (mut all, mut moved_to) = (Vec::new(), Vec::new());
        for (index, instruction) in self.0.iter().enumerate() {
            moved_to.push(all.len() as u32);
            if let Some((operation, count)) = operation(instruction) {
                let is_read_again =
                    operation == Operation::Branch && source == Source::Table && self.is_read_again(index);
                let site = Site { source, is_constant: self.constants(index), is_read_again };
                let read = Value::from_function(move |operands: Value| {
                    // As an argument, a `Vec` would refuse the keyword arguments among them.
                    let mut operands: Vec<_> = operands.try_iter()?.collect();
                    operands::read(operation, site, &mut operands)?;
                    // Unpacking leaves the first on top.
                    operands.reverse();
                    Ok::<_, Error>(Value::from(operands))
                });
                all.extend([BuildList(Some(count)), LoadConst(read), Swap, CallObject(Some(2)), UnpackList(count)]);
            }
            all.push(instruction.clone());
        }
        moved_to.push(all.len() as u32);
        let mut instructions = Instructions::new("", "");
        for mut instruction in all {
            if let Iterate(to) | Jump(to) | JumpIfFalse(to) | JumpIfFalseOrPop(to) | JumpIfTrueOrPop(to) =
                &mut instruction
            {
                *to = moved_to[*to as usize];
            }
            instructions.add(instruction);
        }
        instructions
    }

    /// Whether each of the two operands of the instruction at `index` is a constant.
    fn constants(&self, index: usize) -> [bool; 2] {
        let ends_in_constant = |end: usize| matches!(self.0[..end].last(), Some(Instruction::LoadConst(_)));
        let mut owed = 1;
        let second = self.0[..index].iter().rposition(|instruction| {
            owed += taken_by(instruction) - 1;
            owed == 0
        });
        [second.is_some_and(ends_in_constant), ends_in_constant(index)]
    }

    /// The path of the name whose value is pushed just before the instruction at `end`.
    fn path_before(&self, end: usize) -> Option<Vec<String>> {
        let (mut path, last) = match self.0[..end] {
            [.., Instruction::Lookup(name)] => (Vec::new(), name.to_owned()),
            [.., Instruction::GetAttr(name)] => (self.path_before(end - 1)?, name.to_owned()),
            [.., Instruction::LoadConst(ref key), Instruction::GetItem] => {
                (self.path_before(end - 2)?, key.to_string())
            }
            _ => return None,
        };
        path.push(last);
        Some(path)
    }

    fn name_before(&self, end: usize) -> Option<String> {
        self.path_before(end).map(|path| path.join("."))
    }

    /// Each name that it reads, as far as that is spelt out.
    pub fn paths(&self) -> Vec<Vec<String>> {
        let goes_on = |end: usize| {
            matches!(
                self.0[end..],
                [Instruction::GetAttr(_), ..] | [Instruction::LoadConst(_), Instruction::GetItem, ..]
            )
        };
        (1..=self.0.len()).filter(|end| !goes_on(*end)).filter_map(|end| self.path_before(end)).collect()
    }

    /// Whether the condition at `index` is a name that the branches which follow read too.
    fn is_read_again(&self, index: usize) -> bool {
        let branch =
            self.0[index..].iter().find_map(|it| if let Instruction::JumpIfFalse(to) = it { Some(*to) } else { None });
        let end = branch.map_or(self.0.len(), |to| match self.0[to as usize - 1] {
            Instruction::Jump(past_else) => past_else.max(to) as usize,
            _ => to as usize,
        });
        let is_condition = |at: usize| matches!(self.0.get(at).and_then(operation), Some((Operation::Branch, _)));
        let name = self.name_before(index);
        name.is_some() && (index + 1..=end).any(|at| !is_condition(at) && self.name_before(at) == name)
    }

    pub fn has_branches(&self) -> bool {
        self.0.iter().any(|it| matches!(it, Instruction::JumpIfFalse(_)))
    }

    pub fn is_prepared_to_miss(&self, name: &str) -> bool {
        let copes = |it: &Instruction| {
            use Instruction::{ApplyFilter, PerformTest};
            matches!(it, ApplyFilter("default" | "d", ..) | PerformTest("defined" | "undefined", ..))
        };
        let is_within = |read: String| format!("{read}.").starts_with(&format!("{name}."));
        let mut reads = (1..=self.0.len()).filter(|end| self.name_before(*end).is_some_and(is_within));
        reads.any(|end| {
            // Find the instruction that consumes the value, skipping those that push its other arguments.
            let mut above = 0;
            self.0[end..]
                .iter()
                .find(|it| {
                    above += 1 - taken_by(it);
                    above <= 0
                })
                .is_some_and(copes)
        })
    }

    pub fn unknown_calls(&self, environment: &Environment) -> Vec<String> {
        let by_name = (0..self.0.len()).filter_map(|index| self.called_by_name(index));
        self.0
            .iter()
            .cloned()
            .chain(by_name)
            .filter_map(|instruction| unknown_call(environment, &instruction))
            .collect()
    }

    /// The filter or test that the instruction at `index` is given by its name, as in `map("upper")`.
    fn called_by_name(&self, index: usize) -> Option<Instruction<'_>> {
        let Instruction::ApplyFilter(filter, Some(count), _) = self.0[index] else { return None };
        let arguments = self.0.get(index.checked_sub(usize::from(count).checked_sub(1)?)?..index)?;
        let constants = arguments.iter().map(|it| if let Instruction::LoadConst(it) = it { Some(it) } else { None });
        match (filter, &*constants.collect::<Option<Vec<_>>>()?) {
            ("map", [name, ..]) => Some(Instruction::ApplyFilter(name.as_str()?, None, 0)),
            ("select" | "reject", [name, ..]) | ("selectattr" | "rejectattr", [_, name, ..]) => {
                Some(Instruction::PerformTest(name.as_str()?, None, 0))
            }
            _ => None,
        }
    }
}

/// The first unknown call, with its line, which a [`Program`] does not keep.
pub fn first_unknown_call(
    environment: &Environment,
    template: &minijinja::Template,
) -> Option<(Option<usize>, String)> {
    let instructions = &machinery::get_compiled_template(template).instructions;
    let mut numbered = (0..).map_while(|index| Some((index, instructions.get(index)?)));
    numbered.find_map(|(index, it)| unknown_call(environment, it).map(|why| (instructions.get_line(index), why)))
}

fn unknown_call(environment: &Environment, instruction: &Instruction) -> Option<String> {
    let lacks = |call: Result<(), Error>| {
        call.is_err_and(|error| matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest))
    };
    let lacks_filter = |name: &str| lacks(environment.empty_state().apply_filter(name, &[]).map(drop));
    let lacks_test = |name: &str| lacks(environment.empty_state().perform_test(name, &[]).map(drop));
    match *instruction {
        Instruction::ApplyFilter(name, ..) if lacks_filter(name) => {
            Some(format!("there is no filter `{name}`; templates have MiniJinja's built-in ones, but for `urlencode`"))
        }
        Instruction::PerformTest(name, ..) if lacks_test(name) => {
            Some(format!("there is no test `{name}`; templates have MiniJinja's built-in ones"))
        }
        // The methods of `loop` are the only ones that exist.
        Instruction::CallMethod(name, _) if !["cycle", "changed"].contains(&name) => {
            Some(format!("values have no methods such as `.{name}()`; use a filter, as in `| trim` or `| items`"))
        }
        _ => None,
    }
}

/// What the instruction does that a text could mislead, and with how many operands.
fn operation(instruction: &Instruction) -> Option<(Operation, usize)> {
    use Instruction::*;
    Some(match *instruction {
        Eq | Ne => (Operation::Equal, 2),
        Lt | Lte | Gt | Gte => (Operation::Order, 2),
        // MiniJinja does not export the type of a chain's operators.
        CompareAndPreserve(operator) => match &*format!("{operator:?}") {
            "Eq" | "Ne" => (Operation::Equal, 2),
            "In" | "NotIn" => (Operation::Contain, 2),
            _ => (Operation::Order, 2),
        },
        Add => (Operation::Add, 2),
        Mul => (Operation::Multiply, 2),
        Sub | Div | IntDiv | Rem | Pow => (Operation::Calculate, 2),
        Neg => (Operation::Calculate, 1),
        In => (Operation::Contain, 2),
        GetItem => (Operation::Index, 2),
        // What `or` lets through is either a value or the next condition.
        Not | JumpIfFalse(_) | JumpIfFalseOrPop(_) => (Operation::Branch, 1),
        PushLoop(_) => (Operation::Iterate, 1),
        ApplyFilter(name, Some(count), _) | PerformTest(name, Some(count), _) | CallFunction(name, Some(count)) => {
            let operation = match (name, count, matches!(instruction, PerformTest(..))) {
                ("odd" | "even" | "divisibleby" | "range", ..) | ("abs" | "round", 1 | 2, _) => Operation::Calculate,
                ("float", 1, false) => Operation::ToNumber,
                ("int", 1, false) => Operation::ToWhole,
                ("bool" | "true" | "false", ..) => Operation::ToFlag,
                ("sort" | "min" | "max", ..) => Operation::Sort,
                ("sum", ..) => Operation::Sum,
                ("in", ..) => Operation::Contain,
                ("join", ..) => Operation::Iterate,
                _ => return None,
            };
            (operation, count.into())
        }
        _ => return None,
    })
}

/// How many values an instruction of an expression takes, to give one back.
fn taken_by(instruction: &Instruction) -> isize {
    use Instruction::*;
    match *instruction {
        Lookup(_) | LoadConst(_) => 0,
        Add | Sub | Mul | Div | IntDiv | Rem | Pow | StringConcat | GetItem | In | Eq | Ne | Lt | Lte | Gt | Gte => 2,
        Slice => 4,
        ApplyFilter(_, Some(count), _) | PerformTest(_, Some(count), _) | CallFunction(_, Some(count)) => {
            count as isize
        }
        BuildList(Some(count)) | BuildTuple(Some(count)) => count as isize,
        BuildMap(pairs) | BuildKwargs(pairs) => 2 * pairs as isize,
        _ => 1,
    }
}
