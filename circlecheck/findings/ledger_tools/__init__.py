"""What joins findings and the ledger: entries made from findings, and findings made from entries."""
