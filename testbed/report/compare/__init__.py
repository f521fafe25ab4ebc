"""Sets runs side by side: what differs in their scenarios, and what that did."""
