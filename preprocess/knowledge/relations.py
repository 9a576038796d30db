"""The 30 relations of the supplement's Table 3, and how a generator is asked for each."""

from typing import NamedTuple


class Relation(NamedTuple):
    template: str  # {0} is the phrase's subject and {1} the generated text.
    question: str  # For a model that was never taught the relation's name; {} is the subject.


# The templates of CreatedBy, isAfter and isBefore read backwards against ATOMIC's meaning. They
# stay as printed, and their questions ask for whatever makes the printed sentence true.
RELATIONS: dict[str, Relation] = {
    "AtLocation": Relation("You are likely to find {0} in {1}", "Where would you find {}?"),
    "CapableOf": Relation("{0} can {1}", "What can {} do?"),
    "Causes": Relation("Sometimes {0} causes {1}", "What can {} cause?"),
    "CreatedBy": Relation("{1} is created by {0}", "What can {} create?"),
    "Desires": Relation("{0} wants {1}", "What would {} want?"),
    "HasA": Relation("{0} has {1}", "What does {} have?"),
    "HasFirstSubevent": Relation(
        "The first thing you do when you {0} is {1}", "What do you do first with {}?"
    ),
    "HasProperty": Relation("{0} is {1}", "Which adjective describes {}?"),
    "HinderedBy": Relation("{0} is hindered by {1}", "What could hinder {}?"),
    "IsA": Relation("{0} is {1}", "What kind of thing is {}?"),
    "isAfter": Relation("{0} happens before {1}", "What happens after {}?"),
    "isBefore": Relation("{1} happens before {0}", "What happens before {}?"),
    "LocatedNear": Relation("{0} is located near {1}", "What is usually near {}?"),
    "MadeOf": Relation("{0} is made of {1}", "What material is {} made of?"),
    "MadeUpOf": Relation("{0} is made up of {1}", "What are the parts of {}?"),
    "NotCapableOf": Relation("{0} is not capable of {1}", "What is {} unable to do?"),
    "NotHasProperty": Relation(
        "{0} does not have the property of {1}", "Which quality does {} lack?"
    ),
    "NotIsA": Relation("{0} is not {1}", "What could {} be mistaken for?"),
    "NotMadeOf": Relation("{0} is not made of {1}", "What material is {} never made of?"),
    "ObjectUse": Relation("{0} is used for {1}", "What can you do with {}?"),
    "PartOf": Relation("{1} has {0}", "What is {} a part of?"),
    "SymbolOf": Relation("{0} is a symbol of {1}", "What is {} a symbol of?"),
    "UsedFor": Relation("{0} is used for {1}", "What is {} used for?"),
    "xAttr": Relation("{0} is seen as {1}", "How would people describe {}?"),
    "xEffect": Relation("{0} then {1}", "What does {} do next?"),
    "xIntent": Relation("Because {0} wanted {1}", "What did {} intend to do?"),
    "xNeed": Relation("Before {0} needed {1}", "What did {} need beforehand?"),
    "xReact": Relation("As a result {0} feels {1}", "How would {} feel?"),
    "xReason": Relation("{0} reasons {1}", "Why would {} do this?"),
    "xWant": Relation("As a result {0} wants {1}", "What would {} want to do next?"),
}


def comet_prompt(phrase: str, relation: str) -> str:
    """The input that COMET was trained on."""
    return f"{phrase} {relation} [GEN]"


def plain_prompt(phrase: str, subject: str, relation: str) -> str:
    """The same request in plain English, for an instruction-tuned model."""
    return f"{phrase}. {RELATIONS[relation].question.format(subject)}"
