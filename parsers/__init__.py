"""Parses the reports of compilers and profilers into profiles.

The names exported here are the whole interface for parser plug-ins.
"""

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.parser import Parser

__all__ = ["Input", "ParseError", "Parser", "Profile", "ProfileBuilder"]
