"""The sandbox's own network as Cockpit uses it: to listen there for the proxy, and to reach its servers."""
