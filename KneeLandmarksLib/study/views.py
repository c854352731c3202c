"""What a header says that a file is: a radiograph or not, of which part, and in which view.

Descriptions are free text in any language. Only the fixed words below leave this file, never the text itself.
"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import TYPE_CHECKING

from ..core.radiograph import Side

if TYPE_CHECKING:
    from ..files.headers import Header


class Kind(StrEnum):
    """The `kind` column of `inventory.csv`."""

    KNEE = "knee_radiograph"
    RADIOGRAPH = "radiograph"
    OTHER_PART = "other_body_part"
    OTHER_MODALITY = "other_modality"
    PICTURE = "picture"
    DOSE_SHEET = "dose_sheet"
    DOCUMENT = "document"
    DICOMDIR = "dicomdir"
    ARCHIVE = "archive"
    OTHER_FILE = "other_file"
    UNREADABLE = "unreadable"


class View(StrEnum):
    """The `view` column of `inventory.csv`. `FRONTAL` says no more than that; `AP` names no flexion."""

    UNKNOWN = ""
    FRONTAL = "frontal"
    AP = "ap"
    FLEXED = "flexed"
    LYING = "lying"
    STRESS = "stress"
    LONG_LEG = "long_leg"
    LATERAL = "lateral"
    SKYLINE = "skyline"
    OBLIQUE = "oblique"

    @property
    def is_frontal(self) -> bool:
        """Whether this view should show a joint space that can be measured."""
        return self is not View.UNKNOWN and not self.is_other

    @property
    def is_other(self) -> bool:
        """Whether this view should not."""
        return self in (View.LATERAL, View.SKYLINE, View.OBLIQUE)

    def differs_from(self, other: View) -> bool:
        """Whether two frontal views are known to position or load the knee differently."""
        return self != other and all(view.is_frontal and view is not View.FRONTAL for view in (self, other))


@dataclass(frozen=True, slots=True)
class Content:
    """What a file claims to show. `sides` is empty if it does not say."""

    kind: Kind
    view: View = View.UNKNOWN
    sides: tuple[Side, ...] = ()


def _plain(text: str) -> str:
    """Lower case without accents, with `a.p.` as `ap` and every other mark as a space."""
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold()
    return re.sub(r"[\W\d_]+", " ", re.sub(r"\b([ap])[.\-/ ]+([ap])\b", r"\1\2", text))


def _words(whole: str, parts: str = "") -> re.Pattern[str]:
    """A pattern for any of the `whole` words, in which `*` is any ending, or for any of the `parts` anywhere."""

    def either(words: str) -> str:
        return "|".join(r"\w*".join(map(_plain, word.split("*"))) for word in words.split())

    return re.compile(rf"\b(?:{either(whole)})\b" + (f"|{either(parts)}" if parts else ""))


_KNEE = _words(
    "kne knä* knæ* genou* genu genua rodilla* ginocchi* joelho* kolan* kolen* polv* diz térd* genunchi* колен* γόνατ* "
    "patel* rotul*",
    "knee knie 膝 무릎 슬관절",
)
# Parts whose films may include the knee.
_LEG = _words(
    "leg legs lower_limb* lower_ext* low_ex* extremit* femur* thigh* tibia* tib fibula* jambe* cuisse* membre* pierna* "
    "gamba gambe arto arti perna* been benen",
    "bein schenkel 下肢",
)
_OTHER_PART = _words(
    "chest thora* torax torace lung* cxr rib ribs abdom* pelvi* becken* bassin bacino bacia bekken hip hips hüft* "
    "hanche* cadera* anca heup* *spine lumba* lomba* cervic* lws hws bws wirbel* rachis columna colonna sacr* skull "
    "head schädel* crane craneo sinus* dental jaw mandib* shoulder* schulter* épaule* hombro* spalla clavic* humer* "
    "arm forearm elbow* ellenbogen* ellbogen* coude codo gomito wrist* poignet* muñeca polso hand hands handgelenk* "
    "main mains mano manos finger* thumb ankle* osg sprunggelenk* cheville* tobillo* caviglia enkel foot feet fuss* "
    "pied pieds pie piede voet toe toes calcan* heel breast mamm* neck",
    "胸 腰椎",
)
_OTHER_VIEWS = {
    View.SKYLINE: _words(
        "sky* sunrise sunset merchant* laurin settegast hughston axial* assial* axiaal* ax tang* défilé* "
        "fémoro_patell* patello_femoral* patellofemoral* dfp",
        "軸位 轴位",
    ),
    View.OBLIQUE: _words("obl obliq* oblic* schräg* rlo llo"),
    View.LATERAL: _words(
        "lat lateral* latéra* latero* mediolat* ll rl ml lm lld rld seit* stl sag* profil* perfil zijdelings* boczn* "
        "sida sivu боков* xtable cross_table",
        "側面 侧位 측면",
    ),
}
_FRONTAL_VIEWS = {
    View.LONG_LEG: _words(
        "long_leg* longleg* full_leg* whole_leg* full_length leg_length hka pangono* gonomet* télé* scanogram* stitch*",
        "ganzbein beinachse 全長 全长",
    ),
    View.STRESS: _words("stress* gehalten* forcé*"),
    View.LYING: _words("supine lying nwb non_weight* liegend* couché* decubit* liggend*"),
    View.FLEXED: _words("rosenberg* schuss tunnel* notch frik flex* synaflex* mtp semiflex* intercondyl*"),
    View.AP: _words("ap antero_post* anteropost*"),
    View.FRONTAL: _words("pa postero_ant* posteroant* front* face frente coronal прям*", "正面 正位 정면"),
}
_LEFT = _words("l lt left li links link* gauche izq* sinistr* sx esq* vänster venstre lew* лев*", "左")
_RIGHT = _words("r rt right re rechts recht* droit* der derech* dch* destr* direit* höger højre praw* прав*", "右")
_BOTH = _words("both bil bilat* bds beid* deux ambas ambos", "両 双")
_DOSE = _words("dose* dosis* dosim* exposure_report exam_protocol patient_protocol")
_PAPER = _words("report request* consent document* befund* scanned_doc* screen_save screensave")

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_DICOMDIR = "1.2.840.10008.1.3.10"
_DOSE_REPORT = _STORAGE + "88.67"
# Presentation states, waveforms, raw data, structured reports and encapsulated documents.
_NO_IMAGE = re.compile(re.escape(_STORAGE) + r"(11|9|66|88|104)(\.|$)")
# Digitised films and converted pictures call themselves "other", "secondary capture" or nothing.
_RADIOGRAPHY = {"CR", "DX", "DR", "RG", "XR", "RF", "XA", "OT", "SC", ""}
_SIDES: dict[str, tuple[Side, ...]] = {"L": ("left",), "R": ("right",), "B": ("right", "left")}


def classify(header: Header) -> Content:
    """What a file with this header is. Raises nothing: what is not stated stays unknown."""
    if header.format != "DICOM":
        return Content(Kind.PICTURE if header.format else Kind.OTHER_FILE)
    if header.sop_class == _DICOMDIR:
        return Content(Kind.DICOMDIR)
    if header.sop_class == _DOSE_REPORT:
        return Content(Kind.DOSE_SHEET)
    if _NO_IMAGE.match(header.sop_class) or header.modality in ("SR", "PR", "KO", "DOC"):
        return Content(Kind.DOCUMENT)
    if header.modality not in _RADIOGRAPHY or header.frames > 1:
        return Content(Kind.OTHER_MODALITY)
    if not header.has_image:
        return Content(Kind.UNREADABLE)
    return _radiograph(
        header.description,
        header.study_description,
        header.view_position,
        header.orientation,
        header.laterality,
        header.image_type if header.sop_class.startswith(_STORAGE + "7") else None,
    )


def view_named(text: str) -> View:
    """The view that a description names; unknown if it names none, or a frontal view and another."""
    text = _plain(text)
    other = next((view for view, words in _OTHER_VIEWS.items() if words.search(text)), View.UNKNOWN)
    frontal = next((view for view, words in _FRONTAL_VIEWS.items() if words.search(text)), View.UNKNOWN)
    # Flexion and lying down also describe lateral and skyline views.
    says_frontal = any(_FRONTAL_VIEWS[view].search(text) for view in (View.AP, View.FRONTAL))
    return View.UNKNOWN if other and says_frontal else other or frontal


@lru_cache(maxsize=4096)
def _radiograph(
    description: str, study: str, position: str, orientation: str, laterality: str, capture_type: str | None
) -> Content:
    own, examination = _plain(description), _plain(study)
    if capture_type is not None and _DOSE.search(f"{own} {_plain(capture_type)}"):
        return Content(Kind.DOSE_SHEET)
    if capture_type is not None and _PAPER.search(own) and not _KNEE.search(own):
        return Content(Kind.DOCUMENT)
    # An examination often covers several parts and views, so the image's own words come first.
    if _KNEE.search(own) or (_KNEE.search(examination) and not _OTHER_PART.search(f"{own} {examination}")):
        kind = Kind.KNEE
    elif _KNEE.search(examination) or _LEG.search(f"{own} {examination}"):
        kind = Kind.RADIOGRAPH
    else:
        kind = Kind.OTHER_PART if _OTHER_PART.search(f"{own} {examination}") else Kind.RADIOGRAPH
    if kind is Kind.OTHER_PART:
        return Content(kind)
    return Content(kind, _view(description, position, orientation), _SIDES.get(laterality[:1]) or _sides(own))


def _view(description: str, position: str, orientation: str) -> View:
    """Many machines write AP into ViewPosition whatever they take, so a description outranks it."""
    named = [view for view in (*map(view_named, description.split(" | ")), view_named(position)) if view]
    if other := next((view for view in named if view.is_other), None):
        return other
    # The rows of a lateral film run toward the front or the back.
    if not named and orientation[:1] in ("A", "P"):
        return View.LATERAL
    return min(named, key=list(_FRONTAL_VIEWS).index, default=View.UNKNOWN)


def _sides(text: str) -> tuple[Side, ...]:
    left, right = _LEFT.search(text), _RIGHT.search(text)
    return (
        _SIDES["B"] if _BOTH.search(text) or (left and right) else _SIDES["L"] if left else _SIDES["R"] if right else ()
    )
