"""Fails unless a JUnit report shows that the Docker tests ran, and that none was skipped for want of it."""

import re
import sys
from xml.etree import ElementTree

ran, skipped = 0, []
for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
    name, skip = f"{case.get('classname')}.{case.get('name')}", case.find("skipped")
    if skip is None:
        ran += bool(re.search(r"\[.*\bdocker\b.*\]", name))
    elif re.search("docker|engine", skip.get("message", ""), re.IGNORECASE):
        skipped.append(f"{name}: {skip.get('message')}")
if skipped or not ran:
    sys.exit("\n".join([f"{ran} tests ran on Docker, and {len(skipped)} were skipped.", *skipped]))
print(f"{ran} tests ran on Docker.")
