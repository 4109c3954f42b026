"""The dialogs. Each is imported where it is opened, so that none of them delays the first frame."""
