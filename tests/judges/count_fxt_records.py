"""Print, as JSON, how many records of each class the `fxt` package finds in a file."""

import json
import sys
from collections import Counter

from fxt.reader import parse_records


def main(path: str) -> None:
    with open(path, "rb") as file:
        result = parse_records(file)
    if result.had_unexpected_eof:
        sys.exit(f"the file is cut: {result.eof_error}")
    providers = result.records_by_provider.values()
    classes = (type(record).__name__ for each in providers for record in each.records)
    print(json.dumps(Counter(classes)))


if __name__ == "__main__":
    main(sys.argv[1])
