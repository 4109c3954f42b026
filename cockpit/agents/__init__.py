"""What proposes actions. An agent runs nothing itself."""
