"""Turns reports into profiles. These names are the whole interface for outside parsers."""

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.parser import Parser

__all__ = ["Input", "ParseError", "Parser", "Profile", "ProfileBuilder"]
