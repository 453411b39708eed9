"""Everyday texts, model-written, that show how one embedding model spreads its cosines."""

# No two of these are about the same thing, so their cosines are those of texts that do not match.
UNRELATED = (
    "Where is my parcel?",
    "will it rain tomorrow",
    "Translate this letter into French.",
    "my laptop won't turn on",
    "How long should I boil an egg?",
    "Book a table for four on Friday",
    "I was charged twice this month",
    "Who won the match last night?",
    "Explain how photosynthesis works.",
    "play some jazz",
    "I need to see a doctor about my knee",
    "Write a function that sorts a list.",
    "What are the visa rules for Japan?",
    "the neighbour's dog keeps barking",
    "Summarise the causes of the First World War.",
    "Can I get a bigger size in this jacket?",
)
TOPICS = (
    "password reset",
    "gardening tips",
    "car insurance",
    "job application",
    "flight booking",
    "stock prices",
    "set an alarm",
    "legal advice",
    "movie reviews",
    "home heating repair",
    "image editing",
    "school admissions",
)
# Turns that carry on an earlier request: assent, nudges, and answers to a question.
FOLLOW_UPS = (
    "yes", "Yes, go ahead.", "ok", "sure, do that", "that's right", "No.", "no, not yet", "thanks",
    "Thank you very much", "please", "sounds good", "that one", "the first one", "the other one", "both of them",
    "I don't know", "I think so", "I already tried that", "it didn't work", "still nothing", "any update?", "why?",
    "how do I do that?", "what do you mean?", "can you help with that?", "how long will that take?", "hello?",
    "one moment", "here it is", "yesterday", "about a week ago", "on Monday morning", "tomorrow at 3 pm", "twice",
    "12345678", "the number is 55012", "about 40", "me@example.com", "I'm in London", "it's under my own name",
)  # fmt: skip
