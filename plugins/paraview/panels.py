"""The properties of the filter and the reader, as ParaView's XML."""

from __future__ import annotations

from xml.sax.saxutils import escape


def _property(name: str, default: str | float | tuple[float, ...], words: str, inner: str = "", **more: str) -> str:
    """A property that calls `SetOption(name, ...)`. Its type is that of its default."""
    values = default if isinstance(default, tuple) else (default,)
    tag = {str: "String", int: "Int", float: "Double"}[type(values[0])] + "VectorProperty"
    attributes = " ".join(f'{key}="{value}"' for key, value in more.items())
    return f"""<{tag} name="{name}" command="SetOption" initial_string="{name}" number_of_elements="{len(values)}"
        default_values="{" ".join(map(str, values))}" {attributes}>
        <Documentation>{escape(words)}</Documentation>{inner}</{tag}>"""


def _slider(low: float, high: float) -> str:
    return f'<DoubleRangeDomain name="range" min="{low}" max="{high}"/>'


def _choice(*choices: str) -> str:
    strings = "".join(f'<String value="{choice}"/>' for choice in choices)
    return f'<StringListDomain name="list">{strings}</StringListDomain>'


def _only_if(name: str, value: str, inverse: int = 0) -> str:
    return f"""<Hints><PropertyWidgetDecorator type="GenericDecorator" mode="enabled_state"
        property="{name}" value="{value}" inverse="{inverse}"/></Hints>"""


def _group(label: str, *names: str) -> str:
    members = "".join(f'<Property name="{name}"/>' for name in names)
    return f'<PropertyGroup label="{label}">{members}</PropertyGroup>'


KINDS, MAPS = ("materials", "ct", "mri"), ("thickness", "gap")
"""As volseg has them. ParaView's Python cannot import it."""
_SWITCH = '<BooleanDomain name="bool"/>'
_FILE = '<FileListDomain name="files"/>'
_ADVANCED = {"panel_visibility": "advanced"}
_SUMMARY = """<StringVectorProperty name="Summary" command="GetSummary" information_only="1" number_of_elements="1"
    default_values="" panel_visibility="default"><Hints><Widget type="multi_line"/></Hints>
    <Documentation>What volseg found, chose or repaired.</Documentation></StringVectorProperty>"""

FILTER = "".join(
    [
        """<Documentation short_help="Show every adjacent structure of a scan in its own colour."/>
        <InputProperty name="Input" command="SetInputConnection">
          <ProxyGroupDomain name="groups"><Group name="sources"/><Group name="filters"/></ProxyGroupDomain>
          <DataTypeDomain name="input_type" composite_data_supported="0">
            <DataType value="vtkImageData"/>
          </DataTypeDomain>
          <InputArrayDomain name="input_array" attribute_type="any"/>
        </InputProperty>
        <StringVectorProperty name="Array" command="SetArray" number_of_elements="5" element_types="0 0 0 0 2">
          <ArrayListDomain name="array_list" attribute_type="Scalars" input_domain_name="input_array">
            <RequiredProperties><Property name="Input" function="Input"/></RequiredProperties>
          </ArrayListDomain>
          <Documentation>The point or cell array to separate.</Documentation>
        </StringVectorProperty>""",
        _property(
            "Level",
            0.0,
            "Finer (below 0) or coarser (above 0). At 0: the level that survives longest, or that of the seeds file.",
            _slider(-4, 4) + _only_if("Structures", "0"),
        ),
        _property("Structures", 0, "Cut the tree nearest to this many structures. With 0, the level decides."),
        _property("Kind", "guess", "Which evidence to use. Summary says what was guessed.", _choice("guess", *KINDS)),
        _property("Material", "", "What to separate: names or numbers from 0, dark or bright, with commas between."),
        _property("Seeds", "", "Named points: volseg's JSON, 3D Slicer markups or painted labels.", _FILE),
        _property("Intensity", (0.0, 0.0), "Separate this range of intensities, in place of a material.", **_ADVANCED),
        _property("Smallest", 0, "Leave out structures of fewer voxels. With 0, only specks.", **_ADVANCED),
        _property("By", "structure", "What gets a label.", _choice("structure", "material"), **_ADVANCED),
        _property("Measures", "", "More columns for the table, with commas between, or all. Some take seconds."),
        _property("Map", "none", "Add this array to the labels, and colour the picture by it.", _choice("none", *MAPS)),
        _property("Specimen", 0, "Measure the whole: porosity, materials, sizes and coordination.", _SWITCH),
        _property("Show", "", "Draw only these: numbers, ranges (2-5) or names, with commas between."),
        _property("Hide", "", "Leave these out of the picture: numbers, ranges (2-5) or names, with commas between."),
        _property("Explode", 0.0, "Move the structures apart, in the picture only.", _slider(0, 2)),
        _property(
            "Clip",
            "none",
            "The side to cut off the picture.",
            _choice("none", "front", "back", "left", "right", "top", "bottom"),
        ),
        _property("ClipDepth", 0.5, "How much to cut off.", _slider(0, 1) + _only_if("Clip", "none", inverse=1)),
        _property("Context", 1, "Draw flesh faintly round the bones.", _SWITCH),
        _group("Measuring", "Measures", "Map", "Specimen"),
        _group("Picture", "Show", "Hide", "Explode", "Clip", "ClipDepth", "Context"),
        _SUMMARY,
        """<StringVectorProperty name="PictureStyle" command="GetPictureStyle" information_only="1"
            number_of_elements="1" default_values="" panel_visibility="never"/>
        <OutputPort name="Labels" index="0"/><OutputPort name="Table" index="1"/><OutputPort name="Picture" index="2"/>
        <Hints>
          <RepresentationType view="RenderView" port="2" type="Volume"/>
          <!-- A spreadsheet that opened by itself would become the active view, and get the next filter. -->
          <View type="None" port="1"/><PipelineIcon name="SpreadSheetView" port="1"/>
        </Hints>""",
    ]
)

READER = "".join(
    [
        _property(
            "FileName", "", "A scan, one of its slices, or its folder.", _FILE + "<Hints><AcceptAnyFile/></Hints>"
        ),
        _property("Series", "", "Which of several series: its number, or a part of its description."),
        _property("Frame", -1, "Which time point, echo or channel, from 0. With -1, there must be only one."),
        _property("Spacing", (0.0, 0.0, 0.0), "The voxel size in mm, in place of the file's."),
        _property("Shape", (0, 0, 0), "The size of a raw file in voxels; x runs fastest.", **_ADVANCED),
        _property("Dtype", "", "The voxel type of a raw file: uint8, int16, float32; >u2 is big-endian.", **_ADVANCED),
        _SUMMARY,
    ]
)
EXTENSIONS = "nii nii.gz hdr img nrrd nhdr mha mhd dcm ima tif tiff zip npy raw vol"
"""What the reader offers to open. It opens every other scan too, but ParaView is not made to ask about each .vti."""
