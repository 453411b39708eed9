"""Model-written conversations around a labelled message. `valid` ones are for tuning, and `test` ones for figures."""

import random
from collections.abc import Sequence

type Turns = list[tuple[str, str]]

# Each is what the bot said, and the user's reply.
FOLLOW_UPS = {
    "valid": [
        ("I can sort that out. Want me to?", "yeah go for it"),
        ("Let me look into that.", "ok thanks"),
        ("Does that help?", "not really"),
        ("I have passed this on.", "Great, how long until I hear back?"),
        ("Would you like to carry on?", "Yep"),
        ("Please try again in a moment.", "tried again, same thing"),
        ("I can start that for you now. Is that all right?", "That would be great"),
        ("There are two ways to do it.", "which is quicker?"),
        ("Sorry, that is not possible today.", "Is there nothing you can do?"),
        ("Can you confirm?", "confirmed"),
        ("It is under Settings.", "I can't find it"),
        ("I am on it.", "cheers, much appreciated"),
    ],
    "test": [
        ("I can help with that. Shall I go ahead?", "Yes please"),
        ("Do you want me to check?", "Sure, why not"),
        ("Here is what I found.", "Can you explain that again?"),
        ("Is that what you meant?", "exactly"),
        ("That should be done now.", "hmm, are you sure?"),
        ("Give me a second.", "no problem, take your time"),
    ],
}
ANSWERS = {
    "valid": [
        ("When was this?", "Last Thursday, I think"),
        ("What is your reference?", "It's AB-20931"),
        ("Which country are you in?", "Spain"),
        ("How much was it?", "around 75 euros"),
        ("Which one do you mean?", "the blue one ending in 0042"),
        ("Are you on the app or the website?", "I'm using the app on my phone"),
        ("What name is it under?", "Under the company's name"),
        ("Which account is this about?", "my savings account"),
        ("What time suits you?", "Half past seven in the morning"),
        ("Did you get an error message?", "It just says something went wrong"),
        ("Which currency?", "Swiss francs"),
        ("Where are you at the moment?", "At the airport in Lisbon"),
        ("How many times did you try?", "Three or four times"),
        ("Was it a debit or a credit card?", "It was my debit card"),
        ("Who is it for?", "my landlord"),
        ("Have you restarted it?", "Yes, I did that this morning and it made no difference"),
        ("Which room?", "the kitchen"),
        ("What is your email address?", "it's home.office@example.org"),
    ],
    "test": [
        ("Could you tell me the date?", "It was the 3rd of March"),
        ("May I have your postcode?", "LS1 4AP"),
        ("What is the amount?", "120 pounds"),
        ("Is this for you or for someone else?", "It's for my daughter"),
        ("Which device are you using?", "An Android tablet"),
        ("Has this happened before?", "No, this is the first time it has happened"),
    ],
}
# What the bot said, and what the user puts before the new request.
CHANGES = {
    "valid": [
        ("Done. Anything else?", ""),
        ("When was this?", "Never mind that. "),
        ("I have passed this on.", "Thanks. "),
        ("Want me to sort that out?", ""),
    ],
    "test": [
        ("That is sorted. Can I help with anything more?", ""),
        ("I can help with that. Shall I go ahead?", "Actually, "),
        ("Here is what I found.", "OK. One more thing: "),
        ("Could you tell me the date?", ""),
    ],
}


def conversations(messages: Sequence[str], split: str) -> dict[str, list[Turns]]:
    """Of each kind, one for each message, whose label is the right answer."""
    draw = random.Random(0).choice

    def carried_on(message: str, replies: Sequence[tuple[str, str]]) -> Turns:
        said, reply = draw(replies)
        return [("user", message), ("assistant", said), ("user", reply)]

    def changed(message: str) -> Turns:
        said, opening = draw(CHANGES[split])
        return [("user", draw(messages)), ("assistant", said), ("user", opening + message)]

    return {
        "One turn": [[("user", message)] for message in messages],
        "After a follow-up": [carried_on(message, FOLLOW_UPS[split]) for message in messages],
        "After an answer to the bot": [carried_on(message, ANSWERS[split]) for message in messages],
        "After a change of topic": [changed(message) for message in messages],
    }
