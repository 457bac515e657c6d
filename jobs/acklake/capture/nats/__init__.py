"""Reaching live servers: addresses, logins, monitoring ports and the system account."""
