"""Skill lists, bundles and native skill folders, for warmprefix."""

from ._bundles import Bundle
from ._by_name import register_layers as register_layers  # The hooks behind plugins=["skills"].
from ._by_name import register_tools as register_tools
from ._errors import SkillError
from ._install import install_skills
from ._plugin import Skills
from ._references import BundleCache, SkillRef, linked_skills
from ._skill import Skill

__all__ = ["Bundle", "BundleCache", "Skill", "SkillError", "SkillRef", "Skills", "install_skills", "linked_skills"]
