"""One module a format of cloud file. Each gives columns: arrays of one shape, by lower-case name."""
