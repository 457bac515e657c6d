"""The throwaway servers, their disks and their network."""
