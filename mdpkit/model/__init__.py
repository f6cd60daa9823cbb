"""The compiled model: names, criterion, transitions, policies and graph structure."""
